#include "schedules/loops/cpu.h"

namespace frit::cpu {

Schedule elementwise_schedule(const Group & /*group*/) {
  return {.apply = [](const Group &group) { vectorize_elements(group, element_lanes(group)); }};
}

}  // namespace frit::cpu
