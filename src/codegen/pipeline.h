#pragma once

#include <Halide.h>

#include <optional>
#include <string>
#include <vector>

#include "codegen/symbols.h"
#include "codegen/tiles.h"
#include "kernel/stages.h"
#include "schedules/schedule.h"

namespace frit {

// The name of the word that a kernel sets when it meets an index out of range.
inline const std::string fault_word = "fault";

// One kernel as a Halide pipeline, with its schedule chosen and not yet applied.
struct KernelPipeline {
  Group group;
  Schedule schedule;
  Symbols symbols;
  std::vector<Halide::Parameter> inputs;
  std::vector<Halide::Parameter> outputs;
  bool has_user_schedule = false;
  // Of a kernel that has them. The pipeline is then that of one tile.
  std::vector<Stage> stages;
  std::optional<TileLoop> tiles;
};

// `kernel` is one of a plan's, whose family is asked again, now with a record's `parameters`. All
// three must outlive the result.
KernelPipeline compose_kernel(const Graph &kernel, const Machine &machine,
                              ScheduleParameters &parameters);

}  // namespace frit
