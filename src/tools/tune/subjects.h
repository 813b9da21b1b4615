#pragma once

#include <vector>

#include "driver/settings.h"
#include "planner/fusion/close_calls.h"
#include "tune/trial.h"
#include "tune/tune.h"

namespace frit::tools {

// What may be tuned: a kernel of the model's, or one of the planner's close calls.
struct Subject {
  Trial trial;     // with no candidates; its buffers are the inputs of `usual`, then its outputs
  Fragment usual;  // what runs with the defaults
  // Of a close call: the way that the cost model did not choose, and the settings that ask for it.
  Fragment other;
  Settings reversal;
  Settings recorded;    // what the records in force give it
  double estimate = 0;  // of all its uses' microseconds, until they are timed

  bool is_close_call() const { return !reversal.empty(); }
};

// The record, with no settings, and the sizes by which a log knows a close call.
Trial outline_of(const CloseCall &call, const Target &target, const SymbolValues &sizes);

// In each of these two, a dimension that the options give no size has its usual one.

// Every distinct kernel of the plan's entries. `settings` are the records' for each of them.
std::vector<Subject> kernel_subjects(const Plan &plan, const std::vector<Settings> &settings,
                                     const Target &target, const TuneOptions &options);

// Every distinct one of `calls`, which are those of `plan`.
std::vector<Subject> close_call_subjects(const std::vector<CloseCall> &calls, const Plan &plan,
                                         const Target &target, const TuneOptions &options);

}  // namespace frit::tools
