# Single layers as ordinary Halide libraries, with Frit's schedules and maths.
cmake_minimum_required(VERSION 3.28)
project(halide_library LANGUAGES CXX)

find_package(Halide 21 REQUIRED)
find_package(frit REQUIRED)

add_halide_runtime(runtime)
foreach(layer IN ITEMS matmul convolution layer_norm)
  set(file ${CMAKE_CURRENT_SOURCE_DIR}/${layer}.frit)
  add_halide_library(${layer} FROM frit::generator GENERATOR frit_layer
                     PARAMS model=${file} DEPENDS ${file} USE_RUNTIME runtime)
endforeach()

add_executable(check check.cpp)
target_link_libraries(check PRIVATE matmul convolution layer_norm Halide::Runtime)
