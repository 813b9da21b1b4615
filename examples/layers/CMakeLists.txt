cmake_minimum_required(VERSION 3.28)
project(layers LANGUAGES CXX)

find_package(frit REQUIRED)
frit_add_plugin(acme layers.cpp)

# The build fails unless the layers fuse. `frit explain on_cpu.artifact` lists the kernels.
frit_add_model(on_cpu GENERATOR model.cpp PLUGIN acme)
frit_add_model(on_cuda GENERATOR model.cpp PLUGIN acme TARGET cuda PRECISION bf16)
