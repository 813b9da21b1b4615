frit_component(planner USES ir)
