# What find_package(frit) reads.

if(CMAKE_VERSION VERSION_LESS 3.28)
  set(frit_FOUND FALSE)
  set(frit_NOT_FOUND_MESSAGE "Frit needs CMake 3.28 or later")
  return()
endif()

if(NOT TARGET frit::plugin)
  include(${CMAKE_CURRENT_LIST_DIR}/frit-targets.cmake)
  # The package has its own copy of Halide, unless it is the wheel, which lies beside Halide's.
  block()
    cmake_path(SET prefix NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../..)
    set(headers ${prefix}/include/frit/halide)
    if(NOT EXISTS ${headers})
      set(headers ${prefix}/../halide/include)
    endif()
    cmake_path(NORMAL_PATH headers)
    target_include_directories(frit::plugin INTERFACE ${headers})
  endblock()
endif()
include(${CMAKE_CURRENT_LIST_DIR}/frit-add-model.cmake)
