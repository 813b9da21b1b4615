# Loads artifacts, for the command line and for Python. It needs nothing of the compiler's.
frit_component(host USES runtime_support)
target_link_libraries(frit_host PRIVATE nlohmann_json::nlohmann_json)
set_target_properties(frit_host PROPERTIES POSITION_INDEPENDENT_CODE ON
                                           CXX_VISIBILITY_PRESET hidden)
