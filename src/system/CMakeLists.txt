find_package(Threads REQUIRED)
frit_component(system USES ir LINKS Threads::Threads)
