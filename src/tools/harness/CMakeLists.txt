# What the tools share: reading an artifact, making up its inputs, calling it and measuring it.
frit_component(harness USES ir system formats artifact driver host)
