#pragma once

#include <Halide.h>

#include <functional>
#include <string>
#include <vector>

#include "codegen/symbols.h"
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
};

// `kernel` is one of a plan's, whose family is asked again, now with a record's `parameters`. All
// three must outlive the result.
KernelPipeline compose_kernel(const Graph &kernel, const Machine &machine,
                              ScheduleParameters &parameters);

// Applies the schedule and lowers. `finish` gets the finished loop nest, free of Halide's checks of
// its buffers, and returns what the module is to hold.
Halide::Module lower_kernel(
    KernelPipeline &pipeline, const Halide::Target &target, const std::string &symbol,
    const std::function<Halide::Internal::Stmt(const Halide::Internal::Stmt &)> &finish);

// Removes each narrowing of a value that was only just widened.
Halide::Internal::Stmt cancel_conversions(const Halide::Internal::Stmt &statement);

}  // namespace frit
