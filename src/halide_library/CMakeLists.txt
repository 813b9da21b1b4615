# Only the package needs this program, so `frit` does not wait for it.
frit_component(halide_library OBJECT USES system passes planner codegen)
frit_use_halide(frit_halide_library)

add_executable(frit-generator)
target_link_libraries(frit-generator PRIVATE frit_halide_library frit_generators frit_schedules
                                             frit_plugins Halide::Generator)
