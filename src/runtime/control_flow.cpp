#include "runtime/control_flow.h"

#include <algorithm>
#include <cstddef>
#include <limits>
#include <utility>

namespace frit::runtime {

FlowRun::FlowRun(const Entry &entry, const ControlFlow<Sequence> &flow, const frit_call &call,
                 const Memory &memory, Workspace &workspace, std::vector<Values> &values)
    : entry_(entry),
      flow_(flow),
      call_(call),
      memory_(memory),
      workspace_(workspace),
      values_(values),
      bound_(flow.symbols) {
  values_.resize(flow.sequences.size());
  std::ranges::for_each(values_, &Values::clear);
}

std::span<const int64_t> FlowRun::run(std::span<std::byte> lent, const volatile int32_t *stop) {
  lent_ = lent;
  stop_ = stop;
  try {
    run(flow_.start, std::nullopt);
  } catch (...) {
    // Those that have started still use the variables.
    while (under_way_ > 0) {
      try {
        wait();
      } catch (const Failure &) {  // NOLINT(bugprone-empty-catch): the first is the one to report.
      }
    }
    throw;
  }
  return bound_;
}

void FlowRun::run(const Region &region, std::optional<int64_t> step) {
  for (const size_t position : region) {
    const Sequence &sequence = flow_.sequences[position];
    Values &values = values_[position];
    evaluate_bound(entry_, sequence, call_, bound_, values);
    workspace_.executor().run(
        {sequence.commands, values, workspace_.place(sequence, values, call_, lent_), step},
        call_.stream);
    is_settled_ = false;
    for (const Control<Expression> &control : sequence.controls) {
      if (const auto *command = std::get_if<BindDim<Expression>>(&control)) {
        bind(*command, values);
      } else if (const auto *assertion = std::get_if<Assert<Expression>>(&control)) {
        if (values[assertion->condition] == 0) {
          refuse(FRIT_INVALID_VALUE, assertion->message);
        }
      } else if (const auto *branch = std::get_if<If<Expression>>(&control)) {
        run(values[branch->condition] != 0 ? branch->then : branch->otherwise, step);
      } else if (const auto *swap = std::get_if<Swap>(&control)) {
        workspace_.swap(*swap);
      } else if (const auto *collective = std::get_if<Collective<Expression>>(&control)) {
        start(*collective, values);
      } else if (std::holds_alternative<Wait>(control)) {
        wait();
      } else {
        repeat(std::get<While>(control));
      }
    }
  }
}

void FlowRun::bind(const BindDim<Expression> &command, const Values &values) {
  int64_t value = values[command.value];
  if (command.variable) {
    if (!std::exchange(is_settled_, true)) {
      workspace_.executor().settle(call_.stream);
    }
    memory_.download(&value, workspace_.variable(*command.variable), sizeof value);
  }
  const int64_t max = std::min<int64_t>(command.max, std::numeric_limits<int32_t>::max());
  if (value < command.min || value > max) {
    refuse(FRIT_INVALID_ARGUMENT, "the data make dimension '", command.name, "' ", value,
           ", but the model was compiled for ", command.min, "..", max);
  }
  bound_[command.symbol] = value;
}

void FlowRun::start(const Collective<Expression> &collective, const Values &values) {
  const Exchange &exchange = collective.exchange;
  transport_ = &workspace_.transport_for(exchange);
  const frit_collective started = {exchange.operation,
                                   exchange.combine,
                                   info_of(exchange.type).code,
                                   exchange.root,
                                   workspace_.variable(exchange.input),
                                   workspace_.variable(exchange.output),
                                   static_cast<uint64_t>(values[collective.elements])};
  workspace_.executor().transfer({transport_, started}, call_.stream);
  ++under_way_;
}

void FlowRun::wait() {
  --under_way_;
  workspace_.executor().transfer({transport_, std::nullopt}, call_.stream);
}

void FlowRun::repeat(const While &loop) {
  for (int64_t step = 0; bound_[loop.symbol] != 0; ++step) {
    if (stop_ != nullptr && *stop_ != 0) {
      refuse(FRIT_STOPPED, "the call was stopped in a loop of the model");
    }
    run(loop.body, step);
  }
}

}  // namespace frit::runtime
