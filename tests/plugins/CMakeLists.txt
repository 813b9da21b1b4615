# Plugins for the Python tests, built as a user's are.
function(frit_test_plugin name)
  frit_add_plugin(test_${name} ${ARGN})
  set_target_properties(test_${name} PROPERTIES OUTPUT_NAME ${name} PREFIX ""
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/plugins)
endfunction()

frit_test_plugin(layers layers.cpp)
frit_test_plugin(schedules schedules.cpp)
frit_test_plugin(models models.cpp)
frit_test_plugin(acme ${PROJECT_SOURCE_DIR}/examples/layers/layers.cpp)
