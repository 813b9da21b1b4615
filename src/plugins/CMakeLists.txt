# Objects, not an archive: they define what plugins call, which nothing names at link time.
frit_component(plugins OBJECT USES frontend formats LINKS ${CMAKE_DL_LIBS})
target_include_directories(frit_plugins PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_definitions(frit_plugins PUBLIC FRIT_COMPILER)
set_source_files_properties(registry.cpp PROPERTIES
                            COMPILE_DEFINITIONS FRIT_VERSION="${PROJECT_VERSION}")
