# What find_package(frit) reads.

if(CMAKE_VERSION VERSION_LESS 3.28)
  set(frit_FOUND FALSE)
  set(frit_NOT_FOUND_MESSAGE "Frit needs CMake 3.28 or later")
  return()
endif()

if(NOT TARGET frit::plugin)
  include(${CMAKE_CURRENT_LIST_DIR}/frit-targets.cmake)
endif()
include(${CMAKE_CURRENT_LIST_DIR}/frit-add-model.cmake)
