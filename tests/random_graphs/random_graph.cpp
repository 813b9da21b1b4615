#include "random_graphs/random_graph.h"

#include <algorithm>
#include <limits>

#include "random_graphs/accuracy.h"
#include "random_graphs/steps.h"
#include "support/graphs.h"

namespace frit::random_graphs {
namespace {

constexpr int64_t most_elements = 6000;
constexpr int most_axes = 5;
constexpr int most_attempts = 30;

class Grower {
 public:
  explicit Grower(uint64_t seed)
      : seed_(seed), dice_(seed), draft_(dice_, seed % 3 != 0, seed % 4 == 3) {}

  RandomGraph grow(std::optional<int> steps) {
    const int own_steps = dice_.between(4, 9);
    const auto anchors = anchor_steps();
    for (int step = 0; step < steps.value_or(own_steps); ++step) {
      // Consecutive seeds go through every anchor, so that a few seeds cover them all.
      const Step required = step == 1 ? anchors[seed_ % anchors.size()] : nullptr;
      for (int attempt = 0; attempt < most_attempts; ++attempt) {
        if (take(required != nullptr ? required : any_step())) {
          break;
        }
      }
    }
    return finish();
  }

 private:
  Step any_step() {
    const auto steps = dice_.one_in(4) ? anchor_steps() : element_steps();
    return steps[dice_.below(steps.size())];
  }

  std::vector<Arguments> calls_of(const Graph &graph) const {
    const std::vector<SymbolValues> sizes = {
        {{"n", 1}, {"m", 0}}, {{"n", 7}, {"m", 1}}, {{"n", 19}, {"m", 6}}};
    std::vector<Arguments> calls;
    for (const SymbolValues &symbols : sizes) {
      Arguments call =
          support::random_arguments(graph, symbols, seed_ * sizes.size() + calls.size());
      call.weights = calls.empty() ? call.weights : calls[0].weights;
      for (Tensor &input : call.inputs) {
        // With few elements, a NaN would leave no numbers to check.
        if (draft_.has_nan && calls.size() == 1 && is_float(input.type()) && input.size() > 8) {
          input = support::with_element(input, input.size() / 3,
                                        std::numeric_limits<double>::quiet_NaN());
        }
      }
      calls.push_back(call);
    }
    return calls;
  }

  static bool is_small(const Graph &graph) {
    for (Value value = 0; value < graph.size(); ++value) {
      int64_t count = 1;
      for (const Dim &extent : graph[value].shape) {
        count *= std::max<int64_t>(extent.range().max, 1);
      }
      if (count > most_elements || graph[value].rank() > most_axes) {
        return false;
      }
    }
    return true;
  }

  bool take(Step step) {
    Draft trial = draft_;
    const Value result = step(trial);
    const auto accuracies =
        is_small(trial.graph) ? assess(trial.graph, calls_of(trial.graph)) : std::nullopt;
    if (!accuracies) {
      return false;
    }
    accuracies_ = *accuracies;
    draft_.graph = trial.graph;
    draft_.usable = trial.usable;
    if (accuracies_[result].is_tame) {
      draft_.usable.push_back(result);
    }
    results_.push_back(result);
    return true;
  }

  // What nothing reads is an output. So are a few values that are read, some of them twice.
  RandomGraph finish() {
    RandomGraph result{.graph = draft_.graph, .calls = calls_of(draft_.graph)};
    const auto output = [&](Value value) {
      result.graph.outputs.push_back({"output" + std::to_string(result.tolerances.size()), value});
      result.tolerances.push_back(accuracies_[value].tolerance());
    };
    const auto users = draft_.graph.users();
    for (const Value value : results_) {
      if (users[value].empty() || value == results_.back() || dice_.one_in(6)) {
        output(value);
      }
    }
    if (dice_.one_in(8)) {
      output(dice_.below(draft_.graph.size()));
    }
    return result;
  }

  uint64_t seed_;
  Dice dice_;
  Draft draft_;
  std::vector<Value> results_;
  std::vector<Accuracy> accuracies_;
};

}  // namespace

RandomGraph random_graph(uint64_t seed, std::optional<int> steps) {
  return Grower(seed).grow(steps);
}

}  // namespace frit::random_graphs
