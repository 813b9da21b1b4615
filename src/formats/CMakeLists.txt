frit_component(formats USES ir system runtime_support)
target_link_libraries(frit_formats PRIVATE frit_host)
