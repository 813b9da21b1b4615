find_package(Threads REQUIRED)
frit_component(driver USES ir system formats frontend passes planner families artifact runtime_support
               LINKS Threads::Threads)
