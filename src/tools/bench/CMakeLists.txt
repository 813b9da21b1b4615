frit_component(bench USES harness)
# Its loops must run at the processor's peak in any build.
set_source_files_properties(processor_ceilings.cpp PROPERTIES
                            COMPILE_OPTIONS "-O2;-ffp-contract=fast")
