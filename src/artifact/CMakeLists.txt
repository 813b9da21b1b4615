frit_component(artifact USES ir system formats planner LINKS nlohmann_json::nlohmann_json)
