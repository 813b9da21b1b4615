find_package(Python3 REQUIRED COMPONENTS Interpreter)
# The lite runtime is linked statically, so the compiler needs no protobuf where it is installed.
set(Protobuf_USE_STATIC_LIBS ON)
find_package(Protobuf REQUIRED)

# ONNX's schema comes from its Python package, which is found without the cost of importing it.
execute_process(
  COMMAND ${Python3_EXECUTABLE} -c "import importlib.util as u; print(u.find_spec('onnx').origin)"
  OUTPUT_VARIABLE onnx_module OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
cmake_path(GET onnx_module PARENT_PATH onnx_package)
if(NOT EXISTS ${onnx_package}/onnx-ml.proto)
  message(FATAL_ERROR "${Python3_EXECUTABLE} has no onnx package. Run scripts/setup, or set "
                      "Python3_EXECUTABLE to a Python that has it.")
endif()

set(schema ${CMAKE_CURRENT_BINARY_DIR}/schema)
file(MAKE_DIRECTORY ${schema})
add_custom_command(
  OUTPUT ${schema}/onnx-ml.pb.cc ${schema}/onnx-ml.pb.h
  COMMAND protobuf::protoc --proto_path=${onnx_package} --cpp_out=lite:${schema} onnx-ml.proto
  DEPENDS ${onnx_package}/onnx-ml.proto
  VERBATIM)
add_custom_command(
  OUTPUT ${schema}/definitions.cpp
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/onnx/write_definitions.py
          ${schema}/definitions.cpp
  DEPENDS onnx/write_definitions.py ${onnx_package}/onnx-ml.proto
  VERBATIM)
add_library(frit_onnx_schema STATIC ${schema}/onnx-ml.pb.cc ${schema}/definitions.cpp)
target_include_directories(frit_onnx_schema SYSTEM PUBLIC ${schema})
target_link_libraries(frit_onnx_schema PUBLIC protobuf::libprotobuf-lite)

frit_component(frontend USES ir)
target_link_libraries(frit_frontend PRIVATE frit_onnx_schema nlohmann_json::nlohmann_json)
