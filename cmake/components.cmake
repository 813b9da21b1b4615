# frit_share_headers(NAME PUBLIC|INTERFACE)
#
# Has frit_NAME's headers, those of the current folder, included as "NAME/header.h" through an
# include folder that holds nothing else.
function(frit_share_headers name scope)
  set(headers ${PROJECT_BINARY_DIR}/headers/${name})
  file(MAKE_DIRECTORY ${headers})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${headers}/${name} SYMBOLIC)
  target_include_directories(frit_${name} ${scope} ${headers})
endfunction()

# frit_component(NAME [OBJECT] [USES component...] [LINKS library...])
#
# Makes the library frit_NAME of the sources in and under the current folder, but for any main.cpp.
# A component that includes one it does not list under USES fails to compile.
function(frit_component name)
  cmake_parse_arguments(PARSE_ARGV 1 ARG "OBJECT" "" "USES;LINKS")
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
  list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
  if(ARG_OBJECT)
    add_library(frit_${name} OBJECT ${sources})
  else()
    add_library(frit_${name} STATIC ${sources})
  endif()
  frit_share_headers(${name} PUBLIC)
  list(TRANSFORM ARG_USES PREPEND frit_)
  target_link_libraries(frit_${name} PUBLIC ${ARG_USES} ${ARG_LINKS})
endfunction()
