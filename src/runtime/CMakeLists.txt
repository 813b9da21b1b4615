# The runtime is linked into every artifact, so it is always optimised and position-independent,
# and uses nothing of the compiler's. `frit compile` finds it in ../lib and ../include.
find_package(OpenMP REQUIRED COMPONENTS CXX)

set(headers ${PROJECT_BINARY_DIR}/headers/runtime)
file(MAKE_DIRECTORY ${headers})
file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/runtime SYMBOLIC)
configure_file(${PROJECT_SOURCE_DIR}/include/frit/runtime.h
               ${PROJECT_BINARY_DIR}/include/frit/runtime.h COPYONLY)

function(frit_runtime_library name folder)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_library(${name} STATIC ${sources})
  target_include_directories(${name} PUBLIC ${headers} ${PROJECT_SOURCE_DIR}/include)
  target_link_libraries(${name} PRIVATE nlohmann_json::nlohmann_json ${CMAKE_DL_LIBS})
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
