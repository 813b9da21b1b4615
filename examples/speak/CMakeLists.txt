# A voice of rhasspy/piper-voices, linked into a C program. Configure with -DVOICE=FILE.onnx.
cmake_minimum_required(VERSION 3.28)
project(speak LANGUAGES C)

set(VOICE en_US-ljspeech-medium.onnx CACHE FILEPATH "A Piper voice with one speaker")
set(SAMPLE_RATE 22050 CACHE STRING "As the voice's .onnx.json file gives it")

find_package(frit REQUIRED)
# The voice decides how many frames it says, each of 256 samples. These last 95 seconds.
frit_add_model(voice MODEL ${VOICE} DIMS batch_size=1 phonemes=1..1024 size_Range=1..8192)

add_executable(speak speak.c)
target_link_libraries(speak PRIVATE voice)
target_compile_definitions(speak PRIVATE WEIGHTS="$<TARGET_PROPERTY:voice,FRIT_WEIGHTS>"
                                         SAMPLE_RATE=${SAMPLE_RATE})
