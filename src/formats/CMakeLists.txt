frit_component(formats USES ir system runtime_support)
# These are linked statically, so the compiler needs neither where it is installed.
find_library(FRIT_MINIZIP libminizip.a REQUIRED)
find_library(FRIT_ZLIB libz.a REQUIRED)
target_link_libraries(frit_formats PRIVATE frit_host ${FRIT_MINIZIP} ${FRIT_ZLIB})
