frit_component(cli USES ir system formats reference artifact driver host)

add_executable(frit main.cpp)
target_link_libraries(frit PRIVATE frit_cli CLI11::CLI11)
target_compile_definitions(frit PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
# `frit compile` links these into each artifact.
add_dependencies(frit frit_runtime)
# Its loops must run at the processor's peak in any build.
set_source_files_properties(bench/processor_ceilings.cpp PROPERTIES
                            COMPILE_OPTIONS "-O2;-ffp-contract=fast")
frit_embed(frit_cli page_style ${CMAKE_CURRENT_SOURCE_DIR}/explain/page.css)
