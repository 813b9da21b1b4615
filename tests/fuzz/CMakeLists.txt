# The fuzzers are a build of their own, which scripts/fuzz makes with Clang. It has only the readers.

if(NOT FRIT_BUILD_FUZZERS)
  # Never built: this tells the linter how to read the sources.
  file(GLOB sources CONFIGURE_DEPENDS *.cpp)
  add_library(frit_fuzz_sources OBJECT EXCLUDE_FROM_ALL ${sources})
  target_link_libraries(frit_fuzz_sources PRIVATE frit_driver frit_onnx_schema)
  return()
endif()

set(sanitizers -fsanitize=address,undefined -fno-sanitize-recover=all)
# AddressSanitizer or the processor catches what these would, and they double the build's time.
list(APPEND sanitizers -fno-sanitize=null,alignment,vptr,object-size,pointer-overflow,function)
# Unoptimised code is full of comparisons, and tracing them slows a run more than it guides it.
add_compile_options(-O0 -gline-tables-only -w ${sanitizers} -fsanitize=fuzzer-no-link
                    -fno-sanitize-address-use-after-scope
                    -fno-sanitize-coverage=trace-cmp,stack-depth,indirect-calls)
add_compile_definitions(_GLIBCXX_ASSERTIONS)
add_link_options(${sanitizers} -fsanitize=fuzzer)

set(src ${PROJECT_SOURCE_DIR}/src)
foreach(component schema ir target reference frontend system formats)
  add_subdirectory(${src}/${component} ${component} EXCLUDE_FROM_ALL)
endforeach()
get_target_property(sources frit_frontend SOURCES)
list(FILTER sources EXCLUDE REGEX "/script/")
set_target_properties(frit_frontend PROPERTIES SOURCES "${sources}")
# Paths through protobuf's own code are not worth exploring.
target_compile_options(frit_onnx_schema PRIVATE -fno-sanitize=fuzzer-no-link,undefined)

add_library(frit_runtime_support STATIC ${src}/runtime/support/byte_source.cpp
                                        ${src}/runtime/support/checkpoint.cpp
                                        ${src}/runtime/support/safetensors.cpp)
target_include_directories(frit_runtime_support PUBLIC ${src} ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(frit_runtime_support PRIVATE nlohmann_json::nlohmann_json)
add_library(frit_host STATIC ${src}/host/safetensors_header.cpp)
target_link_libraries(frit_host PUBLIC frit_runtime_support frit_schema nlohmann_json::nlohmann_json)

target_precompile_headers(frit_ir PRIVATE ${PROJECT_SOURCE_DIR}/scripts/lint-headers/common.h)
foreach(component frontend system)
  target_precompile_headers(frit_${component} REUSE_FROM frit_ir)
endforeach()

# frit_fuzzer(NAME library...) makes bin/fuzz_NAME of NAME.cpp.
function(frit_fuzzer name)
  add_executable(fuzz_${name} ${name}.cpp)
  target_link_libraries(fuzz_${name} PRIVATE frit_system ${ARGN})
  target_precompile_headers(fuzz_${name} REUSE_FROM frit_ir)
endfunction()

frit_fuzzer(text)
frit_fuzzer(npy frit_formats)
frit_fuzzer(weights frit_formats)
frit_fuzzer(records)
target_sources(fuzz_records PRIVATE ${src}/driver/records.cpp)
target_include_directories(fuzz_records PRIVATE ${src})
frit_fuzzer(onnx frit_frontend frit_onnx_schema)
target_sources(fuzz_onnx PRIVATE onnx_mutator.cpp)
set_source_files_properties(onnx_mutator.cpp PROPERTIES SKIP_PRECOMPILE_HEADERS ON
                            COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
