frit_component(ir LINKS fmt::fmt)
