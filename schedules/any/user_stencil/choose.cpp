#include "schedules/machines.h"

namespace frit::any {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::user_stencil)) {
    return not_for(fusion);
  }
  return Choice{"tiles", roofline(fusion, 0.5)};
}

}  // namespace

const KernelFamily user_stencil_family = {.name = "user_stencil", .choose = choose};

}  // namespace frit::any
