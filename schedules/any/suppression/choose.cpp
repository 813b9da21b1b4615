#include "schedules/machines.h"

namespace frit::any {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.has(Op::suppress)) {
    return not_for(fusion);
  }
  return Choice{"conflicts as bits, and then a row's candidates in turn", roofline(fusion, 0.1)};
}

}  // namespace

const KernelFamily suppression_family = {.name = "suppression", .choose = choose};

}  // namespace frit::any
