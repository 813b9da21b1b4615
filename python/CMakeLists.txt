find_package(Python3 3.11 REQUIRED COMPONENTS Interpreter Development.SABIModule)

# The extension goes in the package's folder, which is then all that loading an artifact needs.
Python3_add_library(frit_python MODULE USE_SABI 3.11 WITH_SOABI
                    native/forks.cpp native/interrupts.cpp native/module.cpp
                    native/torch_caller.cpp native/torch_tensors.cpp)
target_link_libraries(frit_python PRIVATE frit_host)
target_compile_options(frit_python PRIVATE -O2)
set_target_properties(frit_python PROPERTIES OUTPUT_NAME _native CXX_VISIBILITY_PRESET hidden)
if(SKBUILD)
  install(TARGETS frit_python DESTINATION .)
else()
  set_target_properties(frit_python PROPERTIES
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/frit)
endif()
