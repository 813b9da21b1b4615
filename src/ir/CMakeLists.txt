frit_component(ir USES schema LINKS fmt::fmt)
