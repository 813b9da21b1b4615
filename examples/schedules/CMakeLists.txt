cmake_minimum_required(VERSION 3.28)
project(schedules LANGUAGES CXX)

find_package(frit REQUIRED)
frit_add_plugin(blur blur.cpp)

add_executable(compare compare.cpp)
foreach(schedule IN ITEMS unfused fused tiled)
  frit_add_model(${schedule} GENERATOR model.cpp PLUGIN blur)
  target_compile_definitions(${schedule}_generator PRIVATE SCHEDULE="${schedule}")
  target_link_libraries(compare PRIVATE ${schedule})
endforeach()
