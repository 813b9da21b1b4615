# Finds Halide, in its wheel unless Halide_ROOT says otherwise, and precompiles its header once.

find_package(Python3 REQUIRED COMPONENTS Interpreter)
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import sysconfig; print(sysconfig.get_path('platlib'))"
  OUTPUT_VARIABLE FRIT_SITE_PACKAGES OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(Halide 21.0.0 EXACT REQUIRED COMPONENTS Halide
             HINTS ${FRIT_SITE_PACKAGES}/halide/lib64/cmake/Halide)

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
