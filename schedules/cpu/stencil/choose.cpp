#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (fusion.has(Op::convolution) && is_matrix_product(fusion.anchor.value())) {
    return "it is a matrix product";
  }
  if (!fusion.has(Op::pool) && !fusion.has(Op::convolution)) {
    return not_for(fusion);
  }
  return Choice{"vectors of channels", roofline(fusion, 0.5)};
}

}  // namespace

const KernelFamily stencil_family = {.name = "stencil", .choose = choose};

}  // namespace frit::cpu
