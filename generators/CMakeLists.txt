# Objects, not an archive: generators register themselves, and nothing names them at link time.
frit_component(generators OBJECT USES ir)
frit_use_halide(frit_generators)
