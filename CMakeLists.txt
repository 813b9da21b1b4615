cmake_minimum_required(VERSION 3.28)
project(frit VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

# The compiler's time goes to Halide and LLVM, so its own code is built for a quick build.
if(NOT CMAKE_BUILD_TYPE)
  add_compile_options(-O1)
endif()
add_compile_options(-Wall -Wextra -Wno-missing-field-initializers)

option(FRIT_BUILD_TESTS "Build the tests" OFF)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(CLI11 REQUIRED)

include(cmake/components.cmake)
include(cmake/halide.cmake)

foreach(folder src/ir src/reference src/frontend src/passes src/planner generators schedules
               src/runtime src/codegen src/system src/formats src/artifact src/driver src/host
               src/cli python)
  if(EXISTS ${PROJECT_SOURCE_DIR}/${folder}/CMakeLists.txt)
    add_subdirectory(${folder})
  endif()
endforeach()

if(FRIT_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
