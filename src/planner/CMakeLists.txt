frit_component(planner USES kernel passes)
