frit_component(explain USES harness)
frit_embed(frit_explain page_style ${CMAKE_CURRENT_SOURCE_DIR}/page.css)
