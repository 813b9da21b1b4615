# Headers alone, which the compiler, the runtime and the tools all include.
add_library(frit_schema INTERFACE)
frit_share_headers(schema INTERFACE)
