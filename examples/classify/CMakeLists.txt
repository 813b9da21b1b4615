# An ONNX file linked into a C program. Run write_model.py first.
cmake_minimum_required(VERSION 3.28)
project(classify LANGUAGES C)

find_package(frit REQUIRED)
frit_add_model(classifier MODEL classifier.onnx DIMS batch=1..64)

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE classifier)
target_compile_definitions(classify PRIVATE WEIGHTS="$<TARGET_PROPERTY:classifier,FRIT_WEIGHTS>")
