#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (fusion.anchor) {
    return not_for(fusion);
  }
  return Choice{"vectors", roofline(fusion)};
}

}  // namespace

const KernelFamily elementwise_family = {.name = "elementwise", .choose = choose};

}  // namespace frit::cpu
