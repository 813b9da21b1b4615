frit_component(tune USES harness)
