# The runtime is linked into every artifact, so it is always optimised and position-independent,
# and uses nothing of the compiler's. `frit compile` finds it in ../lib and ../include.
find_package(OpenMP REQUIRED COMPONENTS CXX)

set(headers ${PROJECT_BINARY_DIR}/headers/runtime)
file(MAKE_DIRECTORY ${headers})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/runtime SYMBOLIC)
configure_file(${PROJECT_SOURCE_DIR}/include/frit/runtime.h
               ${PROJECT_BINARY_DIR}/include/frit/runtime.h COPYONLY)

# The runtime's source and the one library that it uses, for `--target cpp` to ship.
set(source_folder ${PROJECT_BINARY_DIR}/share/frit/source)
get_target_property(folders nlohmann_json::nlohmann_json INTERFACE_INCLUDE_DIRECTORIES)
list(GET folders 0 json_folder)
file(MAKE_DIRECTORY ${source_folder})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${source_folder}/runtime SYMBOLIC)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/src/schema ${source_folder}/schema SYMBOLIC)
file(CREATE_LINK ${json_folder}/nlohmann ${source_folder}/nlohmann SYMBOLIC)

function(frit_runtime_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${headers} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PUBLIC frit_schema
                                PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
  # Assertions would abort, and a symbol of the "unique" kind cannot be made local.
  target_compile_definitions(${name} PRIVATE NDEBUG)
  target_compile_options(${name} PRIVATE -O2 -ffunction-sections -fdata-sections
                                         $<$<CXX_COMPILER_ID:GNU>:-fno-gnu-unique>)
  set_target_properties(${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                                           CXX_VISIBILITY_PRESET hidden)
endfunction()

# What the programs that load artifacts use too.
frit_runtime_library(frit_runtime_support support)
frit_runtime_library(frit_runtime_core .)
frit_runtime_library(frit_runtime_cpu cpu)
frit_runtime_library(frit_runtime_cuda cuda)
target_link_libraries(frit_runtime_cpu PRIVATE OpenMP::OpenMP_CXX)

add_custom_target(frit_runtime)
add_dependencies(frit_runtime frit_runtime_support frit_runtime_core frit_runtime_cpu
                 frit_runtime_cuda)

# `--arch aarch64` needs the runtime for that processor. One build has one compiler, so the cross
# compiler is called by hand.
find_program(FRIT_AARCH64_COMPILER aarch64-linux-gnu-g++)
find_program(FRIT_AARCH64_ARCHIVER aarch64-linux-gnu-ar)
if(FRIT_AARCH64_COMPILER AND FRIT_AARCH64_ARCHIVER)
  file(GLOB sources CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR}
       *.cpp cpu/*.cpp support/*.cpp)
  list(FILTER sources EXCLUDE REGEX cuda)
  set(objects "")
  foreach(source IN LISTS sources)
    string(MAKE_C_IDENTIFIER aarch64/${source} stem)
    list(APPEND objects ${CMAKE_CURRENT_BINARY_DIR}/${stem}.o)
    add_custom_command(
      OUTPUT ${stem}.o
      COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} ${FRIT_AARCH64_COMPILER} -std=c++20 -DNDEBUG -O2 -fPIC
              -fopenmp -ffunction-sections -fdata-sections -fno-gnu-unique -fvisibility=hidden
              -Wno-psabi -I${source_folder} -I${PROJECT_SOURCE_DIR}/include
              -MMD -MF ${stem}.d -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${stem}.o
      DEPENDS ${source}
      DEPFILE ${stem}.d
      COMMENT "Building the runtime's ${source} for aarch64"
      VERBATIM)
  endforeach()
  set(archive ${PROJECT_BINARY_DIR}/lib/libfrit_runtime_aarch64.a)
  add_custom_command(
    OUTPUT ${archive}
    COMMAND ${CMAKE_COMMAND} -E rm -f ${archive}
    COMMAND ${CMAKE_COMMAND} -E make_directory ${PROJECT_BINARY_DIR}/lib
    COMMAND ${FRIT_AARCH64_ARCHIVER} qcsD ${archive} ${objects}
    DEPENDS ${objects}
    COMMENT "Linking the runtime for aarch64"
    VERBATIM)
  add_custom_target(frit_runtime_aarch64 DEPENDS ${archive})
  add_dependencies(frit_runtime frit_runtime_aarch64)
endif()
