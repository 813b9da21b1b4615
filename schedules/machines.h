#pragma once

#include "kernel/family.h"

namespace frit {

// For the first of the target's architectures, with its families.
Machine machine_for(const Target &target);

#define FRIT_FAMILY(target, name)          \
  namespace target {                       \
  extern const KernelFamily name##_family; \
  }
#include "schedules/families.def"
#undef FRIT_FAMILY

}  // namespace frit
