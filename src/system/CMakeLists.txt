frit_component(system USES ir)
