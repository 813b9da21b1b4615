find_package(Threads REQUIRED)
frit_component(driver USES ir system formats frontend passes planner families artifact runtime_support
               LINKS Threads::Threads)
frit_embed(frit_driver shipped_records_text ${PROJECT_SOURCE_DIR}/schedules/tuned/shipped.records)
