frit_component(schedules USES generators)
frit_use_halide(frit_schedules)

frit_embed(frit_schedules cpp_prelude_source ${CMAKE_CURRENT_SOURCE_DIR}/cpp/includes.h
           ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h ${CMAKE_CURRENT_SOURCE_DIR}/cpp/prelude.h)
frit_embed(frit_schedules prelude_source ${CMAKE_CURRENT_SOURCE_DIR}/prelude.h
           ${CMAKE_CURRENT_SOURCE_DIR}/cuda/prelude.cuh)
foreach(name mma matrix_product few_rows softmax attention key_shares few_queries one_query
             hopper epilogue hopper_product hopper_strips hopper_attention score_ops
             attention_gradient hopper_attention_gradient)
  frit_embed(frit_schedules ${name}_source ${CMAKE_CURRENT_SOURCE_DIR}/cuda/${name}.cuh)
endforeach()
