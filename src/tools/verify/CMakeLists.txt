frit_component(verify USES harness reference)
