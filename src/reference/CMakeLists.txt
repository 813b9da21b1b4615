frit_component(reference USES ir)
