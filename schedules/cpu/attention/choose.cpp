#include "schedules/any/dropout_cost.h"
#include "schedules/machines.h"

namespace frit::cpu {
namespace {

Answer choose(const Fusion &fusion) {
  if (!fusion.anchor || class_of(fusion.anchor->op) != OpClass::attention) {
    return not_for(fusion);
  }
  return Choice{"strips of queries", roofline(fusion, 0.7)};
}

}  // namespace

const KernelFamily attention_family = {
    .name = "attention", .choose = choose, .prologue_cost = dropout_cost};

}  // namespace frit::cpu
