frit_component(codegen USES planner generators schedules LINKS ${CMAKE_DL_LIBS})
frit_use_halide(frit_codegen)

add_executable(frit-worker main.cpp)
target_link_libraries(frit-worker PRIVATE frit_codegen frit_generators CLI11::CLI11)

set_source_files_properties(cuda/nvrtc.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_DEFINITIONS FRIT_SITE_PACKAGES="${FRIT_SITE_PACKAGES}")
