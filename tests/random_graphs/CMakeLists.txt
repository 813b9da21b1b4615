frit_component(random_graphs USES passes support)

add_executable(random_graph main.cpp)
target_link_libraries(random_graph PRIVATE frit_random_graphs frit_formats)
