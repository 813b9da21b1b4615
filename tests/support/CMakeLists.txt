frit_component(support USES ir reference)
