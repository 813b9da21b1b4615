# What other projects see of Frit, whether they install it or add its folder.
#
# The programs find the rest from where they are, so the layout is fixed and the whole can move.

# A plugin links nothing: the worker that loads it has Frit's symbols and Halide's.
add_library(frit_plugin INTERFACE)
get_target_property(halide_definitions Halide::Halide INTERFACE_COMPILE_DEFINITIONS)
get_target_property(halide_folders Halide::Halide HEADER_DIRS)
list(GET halide_folders 0 halide_headers)
target_compile_features(frit_plugin INTERFACE cxx_std_20)
target_compile_definitions(frit_plugin INTERFACE ${halide_definitions})
target_include_directories(frit_plugin SYSTEM INTERFACE $<BUILD_INTERFACE:${halide_headers}>)
target_include_directories(frit_plugin INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>
                                                 $<INSTALL_INTERFACE:include>
                                                 $<INSTALL_INTERFACE:include/frit/halide>)

add_library(frit::plugin ALIAS frit_plugin)
add_executable(frit::frit ALIAS frit)
add_executable(frit::worker ALIAS frit-worker)
add_executable(frit::generator ALIAS frit-generator)
set_target_properties(frit-generator PROPERTIES EXPORT_NAME generator)
set_target_properties(frit_plugin PROPERTIES EXPORT_NAME plugin)
set_target_properties(frit-worker PROPERTIES EXPORT_NAME worker)
include(cmake/frit-add-model.cmake)

if(NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

set(programs frit frit-worker frit-generator)
set_target_properties(${programs} PROPERTIES INSTALL_RPATH "$ORIGIN/../lib/frit")
install(TARGETS ${programs} frit_plugin EXPORT frit RUNTIME DESTINATION bin)
install(DIRECTORY include/frit DESTINATION include)
install(DIRECTORY ${PROJECT_BINARY_DIR}/lib/ DESTINATION lib
        FILES_MATCHING PATTERN "libfrit_runtime_*.a")
foreach(part IN ITEMS runtime schema nlohmann)
  file(REAL_PATH ${PROJECT_BINARY_DIR}/share/frit/source/${part} folder)
  install(DIRECTORY ${folder}/ DESTINATION share/frit/source/${part})
endforeach()
get_target_property(fmt_kind fmt::fmt TYPE)
if(fmt_kind STREQUAL SHARED_LIBRARY)
  # Under the name that the loader asks for, since a wheel can hold no link.
  install(CODE "file(INSTALL $<TARGET_FILE:fmt::fmt> RENAME $<TARGET_SONAME_FILE_NAME:fmt::fmt>
                     TYPE FILE DESTINATION \"\${CMAKE_INSTALL_PREFIX}/lib/frit\")")
endif()

install(IMPORTED_RUNTIME_ARTIFACTS Halide::Halide DESTINATION lib/frit)
install(DIRECTORY ${halide_headers}/ DESTINATION include/frit/halide FILES_MATCHING PATTERN "Halide*.h")
install(FILES ${halide_headers}/../share/doc/Halide/LICENSE.txt DESTINATION share/doc/frit/halide
        OPTIONAL)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(frit-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT frit NAMESPACE frit:: FILE frit-targets.cmake DESTINATION lib/cmake/frit)
install(FILES cmake/frit-config.cmake cmake/frit-add-model.cmake cmake/frit-generator.cpp.in
              ${PROJECT_BINARY_DIR}/frit-config-version.cmake DESTINATION lib/cmake/frit)
