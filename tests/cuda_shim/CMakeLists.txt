# Stand-ins for NVRTC, the CUDA driver, cuBLASLt and NCCL, which tests pick with LD_LIBRARY_PATH.
set(folder ${PROJECT_BINARY_DIR}/cuda_shim)

add_library(cuda_shim_nvrtc SHARED nvrtc.cpp translate.cpp)
set_target_properties(cuda_shim_nvrtc PROPERTIES OUTPUT_NAME nvrtc SOVERSION 13
                                                 LIBRARY_OUTPUT_DIRECTORY ${folder})
target_compile_definitions(cuda_shim_nvrtc PRIVATE SHIM_COMPILER="${CMAKE_CXX_COMPILER}"
                                                   SHIM_PRELUDE="${CMAKE_CURRENT_SOURCE_DIR}/prelude.h")

add_library(cuda_shim_driver SHARED driver.cpp tensor_map.cpp cluster.cpp fiber.cpp ptx.cpp
                                    scalar_instructions.cpp memory_instructions.cpp
                                    matrix_instructions.cpp)
set_target_properties(cuda_shim_driver PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                                                  LIBRARY_OUTPUT_DIRECTORY ${folder})
target_include_directories(cuda_shim_driver PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_options(cuda_shim_driver PRIVATE -O2 -march=x86-64-v3 -fno-strict-aliasing
                                                -fno-semantic-interposition)
target_link_options(cuda_shim_driver PRIVATE -Wl,-Bsymbolic-functions)
target_link_libraries(cuda_shim_driver PRIVATE ${CMAKE_DL_LIBS})

# In a folder of its own, so that a test can do without it.
add_library(cuda_shim_cublas SHARED cublas.cpp)
set_target_properties(cuda_shim_cublas PROPERTIES OUTPUT_NAME cublasLt SOVERSION 13
                                                  LIBRARY_OUTPUT_DIRECTORY ${folder}/vendor)
target_include_directories(cuda_shim_cublas PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_shim_cublas PRIVATE cuda_shim_driver)

add_library(cuda_shim_nccl SHARED nccl.cpp)
set_target_properties(cuda_shim_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2
                                                LIBRARY_OUTPUT_DIRECTORY ${folder}/vendor)
target_include_directories(cuda_shim_nccl PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_shim_nccl PRIVATE cuda_shim_driver)

# A process that runs kernels must preload the sanitizer's library, which this link names.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libasan.so
                OUTPUT_VARIABLE sanitizer OUTPUT_STRIP_TRAILING_WHITESPACE)
file(MAKE_DIRECTORY ${folder})
file(CREATE_LINK ${sanitizer} ${folder}/libasan.so SYMBOLIC)

add_executable(cuda_shim_launch launch.cpp)
target_include_directories(cuda_shim_launch PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(cuda_shim_launch PRIVATE cuda_shim_nvrtc cuda_shim_driver)
set_target_properties(cuda_shim_launch PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${folder})

add_custom_target(cuda_shim)
add_dependencies(cuda_shim cuda_shim_nvrtc cuda_shim_driver cuda_shim_cublas cuda_shim_nccl
                 cuda_shim_launch)
