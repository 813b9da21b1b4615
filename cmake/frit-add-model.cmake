# frit_add_model(NAME MODEL file | GENERATOR source...
#                [TARGET cpu|cuda|cpp] [ARCH architecture...] [PRECISION precision]
#                [WEIGHT_TYPE type] [CALIBRATION file...] [MAX_ERROR error]
#                [DIMS name=range...] [SPECIALIZE sizes...] [STATE past=present...]
#                [PLUGIN target-or-file...]
#                [RECORDS file] [DUMP folder] [NO_WEIGHTS] [NO_FUSE] [VENDOR_LIBRARIES]
#                [DEPENDS file-or-target...])
#
# Compiles a model at build time, and makes NAME a library to link. docs/cmake.md has the details.

cmake_policy(VERSION 3.28)

# frit_add_plugin(NAME source...) builds layers, schedules or a model into what `frit` can load.
function(frit_add_plugin name)
  get_property(languages GLOBAL PROPERTY ENABLED_LANGUAGES)
  if(NOT CXX IN_LIST languages)
    message(FATAL_ERROR "${name} is written in C++, so add CXX to the project's LANGUAGES")
  endif()
  add_library(${name} MODULE ${ARGN})
  target_link_libraries(${name} PRIVATE frit::plugin)
  # It only builds expressions, so optimising it would cost seconds and save none.
  target_compile_options(${name} PRIVATE -O0)
  set_target_properties(${name} PROPERTIES CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Builds the module NAME_generator of a model's sources, and the program that compiles it. The model
# is not linked into the program, since each of the compiler's workers loads it for its layers.
function(_frit_add_generator name)
  frit_add_plugin(${name}_generator ${ARGN})
  file(READ ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/frit-generator.cpp.in text)
  string(CONFIGURE "${text}" text @ONLY)
  set(main ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.main$<CONFIG>/main.cpp)
  file(GENERATE OUTPUT ${main} CONTENT "${text}")
  add_executable(${name}_generator_program ${main})
  add_dependencies(${name}_generator_program ${name}_generator frit::frit frit::worker)
  target_compile_features(${name}_generator_program PRIVATE cxx_std_11)
  set_target_properties(${name}_generator_program PROPERTIES OUTPUT_NAME ${name}_generator
                                                             CXX_SCAN_FOR_MODULES OFF)
endfunction()

# Sets `result` to a target's file, or to a path made absolute from the current source folder.
function(_frit_file_of item result)
  if(TARGET ${item})
    set(item $<TARGET_FILE:${item}>)
  elseif(NOT item MATCHES "^\\$<")
    cmake_path(ABSOLUTE_PATH item NORMALIZE)
  endif()
  set(${result} ${item} PARENT_SCOPE)
endfunction()

# Sets `result` to the files beside a model that hold its weights, by their usual names.
function(_frit_weights_beside model result)
  cmake_path(REMOVE_EXTENSION model LAST_ONLY OUTPUT_VARIABLE stem)
  set(found "")
  foreach(file IN ITEMS ${stem}.safetensors ${model}.data ${model}_data)
    if(EXISTS ${file})
      list(APPEND found ${file})
    endif()
  endforeach()
  set(${result} ${found} PARENT_SCOPE)
endfunction()

function(frit_add_model name)
  set(switches NO_WEIGHTS NO_FUSE VENDOR_LIBRARIES)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "${switches}" "MODEL;TARGET;PRECISION;WEIGHT_TYPE;MAX_ERROR;RECORDS;DUMP"
                        "GENERATOR;ARCH;DIMS;SPECIALIZE;STATE;PLUGIN;CALIBRATION;DEPENDS")
  if(DEFINED ARG_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "frit_add_model(${name}) does not take: ${ARG_UNPARSED_ARGUMENTS}")
  endif()
  if(DEFINED ARG_MODEL AND NOT DEFINED ARG_GENERATOR)
    _frit_file_of(${ARG_MODEL} model)
    _frit_weights_beside(${model} inputs)
    set(compile frit::frit compile ${model})
  elseif(DEFINED ARG_GENERATOR AND NOT DEFINED ARG_MODEL)
    _frit_add_generator(${name} ${ARG_GENERATOR})
    _frit_file_of(${name}_generator model)
    set(inputs ${name}_generator_program)
    set(compile ${name}_generator_program)
  else()
    message(FATAL_ERROR "frit_add_model(${name}) takes one of MODEL and GENERATOR")
  endif()

  set(flags --name=${name})
  list(JOIN ARG_ARCH "," ARG_ARCH)
  if(ARG_DUMP)
    cmake_path(ABSOLUTE_PATH ARG_DUMP BASE_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  endif()
  foreach(keyword IN ITEMS TARGET ARCH PRECISION WEIGHT_TYPE MAX_ERROR SPECIALIZE STATE DUMP)
    string(TOLOWER ${keyword} flag)
    string(REPLACE _ - flag ${flag})
    foreach(value IN LISTS ARG_${keyword})
      list(APPEND flags --${flag}=${value})
    endforeach()
  endforeach()
  foreach(keyword IN ITEMS PLUGIN RECORDS CALIBRATION)
    string(TOLOWER ${keyword} flag)
    foreach(item IN LISTS ARG_${keyword})
      _frit_file_of(${item} file)
      list(APPEND flags --${flag}=${file})
      list(APPEND inputs ${file})
    endforeach()
  endforeach()
  foreach(range IN LISTS ARG_DIMS)
    list(APPEND flags --dim=${range})
  endforeach()
  foreach(switch IN LISTS switches)
    if(ARG_${switch})
      string(REPLACE _ - flag ${switch})
      string(TOLOWER --${flag} flag)
      list(APPEND flags ${flag})
    endif()
  endforeach()

  # Programs use copies that change only when their bytes do. So new weights relink nothing, and a
  # new schedule recompiles no file that includes the header. `clean` removes these and leaves the
  # artifact, of which only a compile knows which files are Frit's.
  set(artifact ${CMAKE_CURRENT_BINARY_DIR}/${name}.artifact)
  set(linked ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${name}.linked)
  file(MAKE_DIRECTORY ${linked})
  add_custom_command(
    OUTPUT ${linked}/stamp
    BYPRODUCTS ${linked}/lib${name}.a ${linked}/${name}.h
    COMMAND ${compile} -o ${artifact} ${flags}
    COMMAND ${CMAKE_COMMAND} -E copy_if_different ${artifact}/lib${name}.a ${artifact}/${name}.h
            ${linked}
    COMMAND ${CMAKE_COMMAND} -E touch ${linked}/stamp
    DEPENDS frit::frit frit::worker ${model} ${inputs} ${ARG_DEPENDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Compiling the model ${name}"
    VERBATIM)
  add_custom_target(${name}_artifact ALL DEPENDS ${linked}/stamp)

  add_library(${name} INTERFACE)
  add_dependencies(${name} ${name}_artifact)
  target_include_directories(${name} INTERFACE ${linked})
  target_link_libraries(${name} INTERFACE ${linked}/lib${name}.a -lstdc++ -lm -ldl)
  if(NOT ARG_TARGET STREQUAL cuda)
    target_link_libraries(${name} INTERFACE -lgomp -lpthread)
  endif()
  set_target_properties(${name} PROPERTIES FRIT_ARTIFACT ${artifact}
                                           FRIT_WEIGHTS ${artifact}/weights.safetensors)
endfunction()
