frit_component(schedules USES generators)
frit_use_halide(frit_schedules)

foreach(name prelude mma matrix_product attention)
  frit_embed(frit_schedules ${name}_source ${CMAKE_CURRENT_SOURCE_DIR}/cuda/${name}.cuh)
endforeach()
