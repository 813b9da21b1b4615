#include "driver/boundaries.h"

#include "driver/digest.h"
#include "driver/kernels.h"

namespace frit {

std::string name_of(const CloseCall &call) {
  constexpr size_t digits = 12;
  std::string symbols;
  for (const Launch &launch : call.apart.sequence.launches) {
    symbols += symbol_of(call.apart.kernels[launch.kernel]);
    // Equal kernels may be joined by different ones of their inputs.
    for (const Buffer &argument : launch.arguments) {
      symbols += argument.space == Space::arena ? '+' : '-';
    }
  }
  return "frit_boundary_" + call.op + "_" + digest_of(digest_of(symbols)).substr(0, digits);
}

bool is_fused_by(const Settings &settings, const CloseCall &call) {
  const auto found = settings.find(fused_parameter);
  return found == settings.end() ? call.is_fused : found->second != 0;
}

}  // namespace frit
