find_package(Threads REQUIRED)
frit_component(system USES ir target runtime_support LINKS Threads::Threads)
