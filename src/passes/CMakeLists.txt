frit_component(passes USES ir reference)
