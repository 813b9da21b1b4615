frit_component(target USES ir)
