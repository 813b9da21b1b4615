find_package(Threads REQUIRED)
frit_component(system USES ir target LINKS Threads::Threads)
