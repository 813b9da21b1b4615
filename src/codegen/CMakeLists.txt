frit_component(codegen USES planner generators schedules plugins LINKS nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
frit_use_halide(frit_codegen)

add_executable(frit-worker main.cpp)
target_link_libraries(frit-worker PRIVATE frit_codegen frit_generators frit_schedules frit_plugins
                                          CLI11::CLI11)
set(exports ${PROJECT_SOURCE_DIR}/src/plugins/exports.txt)
target_link_options(frit-worker PRIVATE LINKER:--dynamic-list=${exports})
set_property(TARGET frit-worker APPEND PROPERTY LINK_DEPENDS ${exports})

set_source_files_properties(cuda/nvrtc.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS FRIT_SITE_PACKAGES="${FRIT_SITE_PACKAGES}")
