# Finds Halide, in its wheel unless Halide_ROOT says otherwise, and precompiles its header once.

# A project that adds Frit's folder gets the Python that scripts/setup made, unless it has chosen one.
if(NOT DEFINED Python3_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python3_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
# While pip builds a wheel, the packages are not in the interpreter's own folder.
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('halide').origin)"
  OUTPUT_VARIABLE halide_module OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(GET halide_module PARENT_PATH halide_package)
cmake_path(GET halide_package PARENT_PATH FRIT_SITE_PACKAGES)
find_package(Halide 21.0.0 EXACT REQUIRED COMPONENTS Halide
             HINTS ${halide_package}/lib64/cmake/Halide)

# frit_use_halide(TARGET)
function(frit_use_halide target)
  target_link_libraries(${target} PUBLIC Halide::Halide)
  get_property(owner GLOBAL PROPERTY FRIT_HALIDE_HEADER_OWNER)
  if(owner)
    target_precompile_headers(${target} REUSE_FROM ${owner})
  else()
    target_precompile_headers(${target} PRIVATE <Halide.h>)
    set_property(GLOBAL PROPERTY FRIT_HALIDE_HEADER_OWNER ${target})
  endif()
  # These files only build expressions, and optimising them would double the build's time.
  target_compile_options(${target} PRIVATE -O0)
endfunction()

# frit_embed(TARGET NAME FILE...) defines `const char *const frit::NAME`, the text of the files.
function(frit_embed target name)
  set(text "")
  set(separator "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} part)
    string(APPEND text "${separator}${part}")
    set(separator "\n")
  endforeach()
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  set(source ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  file(CONFIGURE OUTPUT ${source} @ONLY
       CONTENT "namespace frit {\nextern const char *const @name@ = R\"embed(@text@)embed\";\n}\n")
  target_sources(${target} PRIVATE ${source})
  set_source_files_properties(${source} PROPERTIES SKIP_PRECOMPILE_HEADERS ON)
endfunction()
