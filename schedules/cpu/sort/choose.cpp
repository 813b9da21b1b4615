#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::argsort)) {
    return not_for(fusion);
  }
  return Choice{"a bitonic network a row", roofline(fusion, 0.1)};
}

}  // namespace

const KernelFamily sort_family = {.name = "sort", .choose = choose};

}  // namespace frit::cpu
