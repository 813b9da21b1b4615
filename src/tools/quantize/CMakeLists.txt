frit_component(quantize USES harness)
target_link_libraries(frit_quantize PRIVATE nlohmann_json::nlohmann_json)
# It visits every weight, several times.
set_source_files_properties(rounding.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fopenmp-simd;-fno-trapping-math")
