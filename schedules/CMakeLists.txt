# Objects, not an archive: a family's generators register themselves, and nothing else names them.
frit_component(schedules OBJECT USES generators families)
frit_use_halide(frit_schedules)

# Only a family's schedule*.cpp and generator*.cpp, and what those share in loops/, see Halide. The
# rest is what the planner asks.
get_target_property(choices frit_schedules SOURCES)
set(loop_nests ${choices})
set(sees_halide "/(schedule[^/]*|generator[^/]*|loops/[^/]*)\\.cpp$")
list(FILTER loop_nests INCLUDE REGEX ${sees_halide})
list(FILTER choices EXCLUDE REGEX ${sees_halide})
set_property(TARGET frit_schedules PROPERTY SOURCES ${loop_nests})
add_library(frit_families STATIC ${choices})
target_include_directories(frit_families PUBLIC ${PROJECT_BINARY_DIR}/headers/schedules)
target_link_libraries(frit_families PUBLIC frit_kernel frit_passes)

frit_embed(frit_schedules cpp_prelude_source ${CMAKE_CURRENT_SOURCE_DIR}/cpp/includes.h
           ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h ${CMAKE_CURRENT_SOURCE_DIR}/cpp/prelude.h)
frit_embed(frit_schedules prelude_source ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h
           ${CMAKE_CURRENT_SOURCE_DIR}/cuda/prelude.cuh)
file(GLOB templates CONFIGURE_DEPENDS cuda/*/*.cuh)
foreach(template IN LISTS templates)
  cmake_path(GET template STEM name)
  frit_embed(frit_families ${name}_source ${template})
endforeach()
