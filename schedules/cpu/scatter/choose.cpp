#include "schedules/any/scatters.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::scatter)) {
    return not_for(fusion);
  }
  return Choice{scatters_rows(fusion) ? "columns a task" : "lines in order",
                roofline(fusion, 0.25)};
}

}  // namespace

const KernelFamily scatter_family = {.name = "scatter", .choose = choose};

}  // namespace frit::cpu
