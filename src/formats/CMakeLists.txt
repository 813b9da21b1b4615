frit_component(formats USES ir system runtime_support LINKS nlohmann_json::nlohmann_json)
