cmake_minimum_required(VERSION 3.28)
project(gpt2 LANGUAGES CXX)

find_package(frit REQUIRED)
frit_add_model(gpt2 GENERATOR gpt2.cpp)

add_executable(continue continue.cpp)
target_link_libraries(continue PRIVATE gpt2)
