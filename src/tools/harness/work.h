#pragma once

#include <string>

#include "ir/graph.h"
#include "target/target.h"

namespace frit::tools {

// The units that a device does arithmetic on.
enum class Unit : uint8_t { vectors, tf32_cores, half_cores };

// The least that one launch of a kernel must do.
struct Work {
  double bytes = 0;  // each element that it needs, read once, and each that it makes, written once
  double unfused_bytes = 0;  // if each of its ops were a kernel
  // Two for each term of a contraction or of attention. Other kernels count one for each op.
  double operations = 0;
  Unit unit = Unit::vectors;
  std::string shape;  // such as "128x768x3072" for a GEMM, and else that of its output
};

Work work_of(const Graph &kernel, const SymbolValues &dims, const Target &target);

}  // namespace frit::tools
