#include "schedules/cuda/attention/schedule_gradient.h"
#include "schedules/cuda/mma/tensor_cores.h"

namespace frit::cuda {

Schedule attention_schedule(const Group &group) {
  const auto &templates = group.tiling<Templates>();
  return templates.empty() ? attention_gradient() : Schedule{.tensor_cores = templates};
}

}  // namespace frit::cuda
