frit_component(kernel USES ir target)
