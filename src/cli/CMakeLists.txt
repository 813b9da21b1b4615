frit_component(cli USES bench explain quantize verify tune)

add_executable(frit main.cpp)
target_link_libraries(frit PRIVATE frit_cli CLI11::CLI11)
target_compile_definitions(frit PRIVATE FRIT_VERSION="${PROJECT_VERSION}")
# `frit compile` links these into each artifact.
add_dependencies(frit frit_runtime)
