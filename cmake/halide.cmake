# Finds Halide, or else fetches its wheel with pip, and precompiles its header once.

# A project that adds Frit's folder gets the Python that scripts/setup made, unless it has chosen one.
if(NOT DEFINED Python3_EXECUTABLE AND EXISTS ${PROJECT_SOURCE_DIR}/.venv/bin/python)
  set(Python3_EXECUTABLE ${PROJECT_SOURCE_DIR}/.venv/bin/python)
endif()
find_package(Python3 REQUIRED COMPONENTS Interpreter)
set(FRIT_SITE_PACKAGES ${Python3_SITELIB})

# Halide has no wheel for later Pythons, and the C++ library in one serves them all.
set(halide_version 21.0.0)
set(fetched ${PROJECT_BINARY_DIR}/halide-${halide_version})
set(search Halide ${halide_version} EXACT COMPONENTS Halide
           HINTS ${Python3_SITEARCH}/halide/lib64/cmake/Halide ${fetched}/halide/lib64/cmake/Halide)
find_package(${search} QUIET)
if(NOT Halide_FOUND)
  message(STATUS "Fetching Halide ${halide_version}")
  execute_process(
    COMMAND ${Python3_EXECUTABLE} -m pip download --quiet --no-deps --only-binary :all:
            --python-version 3.11 --dest ${fetched}.partial halide==${halide_version}
    COMMAND_ERROR_IS_FATAL ANY)
  file(GLOB wheel ${fetched}.partial/*.whl)
  file(ARCHIVE_EXTRACT INPUT ${wheel} DESTINATION ${fetched}.partial)
  file(REMOVE ${wheel})
  file(RENAME ${fetched}.partial ${fetched})
  find_package(${search} REQUIRED)
endif()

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
