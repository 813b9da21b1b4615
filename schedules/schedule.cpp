#include "schedules/schedule.h"

#include "schedules/machines.h"

namespace frit {

Schedule schedule_of(const Group &group) {
  static const std::map<const KernelFamily *, Schedule (*)(const Group &)> schedules = {
#define FRIT_FAMILY(target, name) {&target::name##_family, target::name##_schedule},
#include "schedules/families.def"
#undef FRIT_FAMILY
  };
  return schedules.at(group.family)(group);
}

}  // namespace frit
