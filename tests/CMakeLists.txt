find_package(doctest REQUIRED)

add_library(frit_doctest_main OBJECT unit/main.cpp)
target_link_libraries(frit_doctest_main PUBLIC doctest::doctest)

# frit_unit_tests(NAME component...) makes bin/NAME_tests of the sources in unit/NAME.
function(frit_unit_tests name)
  file(GLOB sources CONFIGURE_DEPENDS unit/${name}/*.cpp)
  list(TRANSFORM ARGN PREPEND frit_)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE frit_doctest_main ${ARGN})
  add_test(NAME ${name} COMMAND ${name}_tests)
endfunction()

frit_unit_tests(ir ir)
add_subdirectory(support)
frit_unit_tests(reference support)
add_subdirectory(random_graphs)
frit_unit_tests(passes random_graphs)
frit_unit_tests(frontend frontend reference)
add_subdirectory(cuda_shim)
frit_unit_tests(planner planner families support)
add_subdirectory(plugins)
add_subdirectory(fuzz)
