#include "artifact/plan_json.h"

#include <algorithm>
#include <array>
#include <map>
#include <nlohmann/json.hpp>

#include "artifact/folder.h"
#include "artifact/forms.h"
#include "artifact/labels.h"
#include "artifact/library_json.h"
#include "artifact/steps.h"
#include "ir/error.h"
#include "ir/limits.h"
#include "ir/text.h"
#include "planner/branches.h"
#include "runtime/support/memory.h"
#include "system/files.h"

namespace frit {
namespace {

using Json = nlohmann::ordered_json;

// In the order of Space.
constexpr std::array space_names = {"input",    "output",   "state", "weight",
                                    "constant", "prepared", "arena"};

Dim bytes_in(ElementType type, const Shape &shape) {
  return element_count(shape) * bytes_of(type);
}

int64_t static_bytes(const Port &port) {
  return bytes_in(port.type, port.shape).evaluate({});
}

template <typename Items, typename Describe>
Json list_of(const Items &items, Describe describe) {
  Json list = Json::array();
  for (const auto &item : items) {
    list.push_back(describe(item));
  }
  return list;
}

Json describe_port(const Port &port) {
  const auto describe_extent = [](const Dim &extent) {
    const std::optional<int64_t> constant = extent.constant();
    return constant ? Json(*constant) : Json(extent.text());
  };
  return {{"name", port.name},
          {"type", name_of(port.type)},
          {"shape", list_of(port.shape, describe_extent)}};
}

// Of a weight or a state.
Json describe_stored(const Port &port, const SourceNames &names) {
  Json json = describe_port(port);
  if (names.aliases.contains(port.name)) {
    json["aliases"] = names.aliases.at(port.name);
  }
  return json;
}

Json describe_constant(const std::pair<const std::string, Tensor> &constant) {
  const auto &[name, value] = constant;
  return describe_port({name, value.type(), {value.extents().begin(), value.extents().end()}});
}

Json describe_bound(int64_t bound) {
  return bound == Range::unbounded ? Json() : Json(bound);
}

Json describe_entry(const EntryPlan &entry) {
  const Steps steps(entry.inputs);
  Json dims = Json::object();
  for (const Steps::Symbol &symbol : steps.symbols()) {
    dims[symbol.name] = {symbol.range.min, describe_bound(symbol.range.max)};
  }
  return {{"name", entry.name},
          {"inputs", list_of(entry.inputs, describe_port)},
          {"outputs", list_of(entry.outputs, describe_port)},
          {"dims", dims}};
}

int64_t largest_arena(const Plan &plan) {
  int64_t bytes = 0;
  for (const EntryPlan &entry : plan.entries) {
    bytes = std::max(bytes, entry.sequence.arena_bytes.range().max);
  }
  return bytes;
}

Json report_launches(const Contents &contents) {
  const Variant &variant = contents.variants.front();
  const auto describe_boundary = [](const Boundary &boundary) {
    return Json{
        {"value", boundary.value}, {"reader", boundary.reader}, {"reason", boundary.reason}};
  };
  Json report = Json::array();
  for (const EntryPlan &entry : contents.entries_of(variant.plan)) {
    for (const Launch &launch : entry.sequence.launches) {
      report.push_back({{"entry", entry.name},
                        {"symbol", variant.kernels[launch.kernel].symbol},
                        {"kind", launch.kind},
                        {"ops", launch.ops},
                        {"layers", launch.layers},
                        {"in_place", launch.in_place},
                        {"family", launch.verdict.family},
                        {"variant", launch.verdict.variant},
                        {"microseconds", launch.verdict.microseconds},
                        {"refusals", launch.verdict.refusals},
                        {"boundaries", list_of(launch.boundaries, describe_boundary)}});
      if (variant.kernels[launch.kernel].library.product) {
        report.back()["library"] = "cuBLASLt";
      }
    }
  }
  return report;
}

// What `frit bench --kernels` counts the work of, and `frit verify` interprets.
Json report_graphs(const Contents &contents) {
  Json graphs = Json::object();
  for (const Variant &variant : contents.variants) {
    for (const EntryPlan &entry : variant.plan.entries) {
      for (const Launch &launch : entry.sequence.launches) {
        if (const std::string &symbol = variant.kernels[launch.kernel].symbol;
            !graphs.contains(symbol)) {
          graphs[symbol] = text_of(variant.plan.kernels[launch.kernel]);
        }
      }
    }
  }
  return graphs;
}

// Where `frit explain` finds each kernel's schedule and code, as long as the cache has them.
Json report_cache_keys(const Variant &variant) {
  Json keys = Json::object();
  for (const CompiledKernel &kernel : variant.kernels) {
    keys[kernel.symbol] = kernel.folder.filename().string();
  }
  return keys;
}

// Writes the part of the plan that only the runtime reads. It lays out the constants and states.
class ProgramWriter {
 public:
  // `weights` is the artifact's list, whose order need not be the variant's.
  ProgramWriter(const Variant &variant, const std::vector<Port> &weights, const SourceNames &names)
      : target_(variant.target), plan_(variant.plan), names_(names) {
    for (const Port &weight : weights) {
      weights_.emplace(weight.name, weights_.size());
    }
    for (const Tensor &constant : plan_.constants) {
      constants_.resize(runtime::round_up(constants_.size(), buffer_alignment));
      constant_offsets_.push_back(std::ssize(constants_));
      constants_ += as_text(constant.bytes());
    }
    for (const StatePlan &state : plan_.states) {
      state_offsets_.push_back(
          static_cast<int64_t>(runtime::round_up(state_bytes_, buffer_alignment)));
      state_bytes_ = state_offsets_.back() + static_bytes(state.port);
    }
    for (size_t index = 0; index < plan_.kernels.size(); ++index) {
      add_kernel(variant.kernels[index], plan_.kernels[index].symbols());
    }
  }

  // The kernels' constants, and then the values that `load` compares given tensors with.
  std::string constants() const {
    std::string bytes = constants_;
    for (const auto &[name, value] : names_.constants) {
      bytes += as_text(value.bytes());
    }
    return bytes;
  }
  int64_t state_bytes() const { return state_bytes_; }

  Json write() const {
    const auto has_library = [](const Kernel &kernel) { return kernel.library.has_value(); };
    Steps prepare_steps({});
    return {{"kernels", kernel_list_},
            {"constant_bytes", constants_.size()},
            {"prepared_bytes", plan_.prepared_bytes},
            {"state_bytes", state_bytes_},
            {"state_offsets", write_state_offsets()},
            {"initial_states", write_initial_states()},
            {"optional_states", write_optional_states()},
            {"uses_library", std::ranges::any_of(kernels_, has_library)},
            {"prepare", write_sequence(plan_.prepare, prepare_steps)},
            {"entries", list_of(plan_.entries, [&](auto &entry) { return write_entry(entry); })}};
  }

 private:
  struct Kernel {
    Shape symbols;
    std::optional<Forms> forms;  // on CUDA
    std::optional<LibraryProduct> library;
  };

  void add_kernel(const CompiledKernel &compiled, const std::map<std::string, Range> &symbols) {
    Kernel kernel{.library = compiled.library.product};
    if (target_.backend == Backend::cuda) {
      kernel.forms.emplace(compiled.folder, symbols);
    }
    for (const auto &[name, range] : symbols) {
      kernel.symbols.push_back(Dim::symbol(name, range));
    }
    kernels_.push_back(kernel);
    kernel_list_.push_back(
        {{"symbol", compiled.symbol},
         {"functions", kernel.forms ? kernel.forms->write_functions() : Json::array()}});
  }

  size_t weight_named(const std::string &name) const {
    const auto weight = weights_.find(name);
    if (weight == weights_.end()) {
      fail("the plan needs a weight '{}' that the artifact lacks", name);
    }
    return weight->second;
  }

  size_t index_of(const Buffer &buffer) const {
    return buffer.space == Space::weight ? weight_named(plan_.weights[buffer.index].name)
                                         : buffer.index;
  }

  Json write_state_offsets() const {
    Json offsets = Json::object();
    for (size_t index = 0; index < plan_.states.size(); ++index) {
      offsets[plan_.states[index].port.name] = state_offsets_[index];
    }
    return offsets;
  }

  Json write_initial_states() const {
    Json list = Json::array();
    for (size_t index = 0; index < plan_.states.size(); ++index) {
      const Port &port = plan_.states[index].port;
      if (!plan_.states[index].starts_as_weight) {
        continue;
      }
      list.push_back({{"weight", weight_named(port.name)},
                      {"offset", state_offsets_[index]},
                      {"bytes", static_bytes(port)}});
    }
    return list;
  }

  Json write_optional_states() const {
    Json list = Json::array();
    for (size_t index = 0; index < plan_.states.size(); ++index) {
      if (!plan_.states[index].starts_as_weight) {
        list.push_back(describe_stored(plan_.states[index].port, names_));
        list.back()["offset"] = state_offsets_[index];
      }
    }
    return list;
  }

  Dim offset_of(const Buffer &buffer) const {
    if (buffer.space == Space::constant) {
      return buffer.offset + constant_offsets_[buffer.index];
    }
    if (buffer.space == Space::state) {
      return buffer.offset + state_offsets_[buffer.index];
    }
    return buffer.offset;
  }

  Json write_launch(const Launch &launch, Steps &steps) const {
    const auto value_of = [&](const Dim &dim) { return steps.value_of(dim); };
    const auto write_argument = [&](const Buffer &buffer) {
      return Json{space_names.at(static_cast<size_t>(buffer.space)), index_of(buffer),
                  value_of(offset_of(buffer)), value_of(element_count(buffer.shape))};
    };
    const Kernel &kernel = kernels_[launch.kernel];
    Json json = {{"kernel", launch.kernel},
                 {"arguments", list_of(launch.arguments, write_argument)},
                 {"symbols", list_of(kernel.symbols, value_of)},
                 {"elements", value_of(launch.elements)},
                 {"grids", kernel.forms ? kernel.forms->write_grids(steps) : Json::array()}};
    if (target_.backend == Backend::cuda) {
      json["label"] = label_of(launch);
    }
    if (kernel.library) {
      json["library"] = write_library_call(*kernel.library, steps);
    }
    return json;
  }

  // It ends with the steps, so nothing may add to them after this.
  Json write_sequence(const Sequence &sequence, Steps &steps) const {
    Json json;
    json["launches"] =
        list_of(sequence.launches, [&](auto &launch) { return write_launch(launch, steps); });
    const auto predecessors =
        target_.backend == Backend::cuda ? predecessors_of(sequence, plan_.kernels) : std::nullopt;
    for (size_t index = 0; predecessors && index < predecessors->size(); ++index) {
      json["launches"][index]["after"] = predecessors->at(index);
    }
    json["arena_bytes"] = steps.value_of(sequence.arena_bytes);
    json["steps"] = steps.steps();
    return json;
  }

  Json write_entry(const EntryPlan &entry) const {
    Steps steps(entry.inputs);
    const auto value_of = [&](const Dim &dim) { return steps.value_of(dim); };
    const auto write_port = [&](const Port &port) {
      return Json{{"extents", list_of(port.shape, value_of)},
                  {"bytes", value_of(bytes_in(port.type, port.shape))}};
    };
    const auto write_symbol = [](const Steps::Symbol &symbol) {
      return Json{{"name", symbol.name},
                  {"min", symbol.range.min},
                  {"max", describe_bound(symbol.range.max)},
                  {"input", symbol.input},
                  {"axis", symbol.axis},
                  {"value", symbol.value}};
    };
    Json json = {{"symbols", list_of(steps.symbols(), write_symbol)},
                 {"inputs", list_of(entry.inputs, write_port)},
                 {"outputs", list_of(entry.outputs, write_port)}};
    json.update(write_sequence(entry.sequence, steps));
    return json;
  }

  const Target &target_;
  const Plan &plan_;
  const SourceNames &names_;
  std::map<std::string, size_t> weights_;
  std::string constants_;
  std::vector<int64_t> constant_offsets_;
  std::vector<int64_t> state_offsets_;
  int64_t state_bytes_ = 0;
  std::vector<Kernel> kernels_;
  Json kernel_list_ = Json::array();
};

std::string compact(const Json &json) {
  return json.dump(-1, ' ', false, Json::error_handler_t::replace);
}

// One line for each key, and for each item of a list of objects.
std::string lined(const Json &object) {
  std::string text;
  for (const auto &[key, value] : object.items()) {
    text += fmt::format("{}  \"{}\": ", text.empty() ? "{\n" : ",\n", key);
    if (!value.is_array() || value.empty() || !value.front().is_object()) {
      text += compact(value);
      continue;
    }
    for (const Json &item : value) {
      text += (&item == &value.front() ? "[\n    " : ",\n    ") + compact(item);
    }
    text += "\n  ]";
  }
  return text + "\n}\n";
}

void check_block(std::string_view name, const Dim &bytes) {
  if (bytes.range().min > limits::block_bytes) {
    fail("{} would take {} bytes, which is over the limit of {}", name, bytes.range().min,
         limits::block_bytes);
  }
}

void check_sizes(const Sequence &sequence) {
  for (const Launch &launch : sequence.launches) {
    for (const Buffer &buffer : launch.arguments) {
      if (element_count(buffer.shape).range().min > limits::tensor_elements) {
        fail("a tensor of shape {} has 2^31 elements or more, which kernels cannot index",
             text_of(buffer.shape));
      }
    }
  }
  check_block("the arena", sequence.arena_bytes);
}

}  // namespace

void check_callable(const Plan &plan) {
  check_sizes(plan.prepare);
  check_block("the prepared weights", plan.prepared_bytes);
  Dim state_bytes = 0;
  for (const StatePlan &state : plan.states) {
    state_bytes = state_bytes + static_bytes(state.port);
  }
  check_block("the state", state_bytes);
  for (const EntryPlan &entry : plan.entries) {
    check_sizes(entry.sequence);
    Steps steps(entry.inputs);
    for (const Launch &launch : entry.sequence.launches) {
      for (const auto &[name, range] : plan.kernels[launch.kernel].symbols()) {
        steps.value_of(Dim::symbol(name, range));
      }
    }
  }
}

WrittenPlan write_plan(const Contents &contents) {
  const Plan &plan = contents.variants.front().plan;
  WrittenPlan written;
  int64_t arena_bytes = 0;
  int64_t prepared_bytes = 0;
  int64_t state_bytes = 0;
  for (const Variant &variant : contents.variants) {
    const ProgramWriter writer(variant, plan.weights, contents.source_names);
    written.programs.push_back({compact(writer.write()), writer.constants()});
    arena_bytes = std::max(arena_bytes, largest_arena(variant.plan));
    prepared_bytes = std::max(prepared_bytes, variant.plan.prepared_bytes);
    state_bytes = std::max(state_bytes, writer.state_bytes());
  }

  const SourceNames &names = contents.source_names;
  const auto describe_weight = [&](const Port &port) { return describe_stored(port, names); };
  const auto describe_state = [&](const StatePlan &state) { return describe_weight(state.port); };
  Json json = {{"format", artifact_format},
               {"version", artifact_version},
               {"name", contents.name},
               {"target", name_of(contents.target)},
               {"architectures", contents.target.architectures},
               {"precision", name_of(contents.target.precision)},
               {"source_ops", contents.source_ops},
               {"arena_bytes", describe_bound(arena_bytes)},
               {"prepared_bytes", prepared_bytes},
               {"state_bytes", state_bytes},
               {"entries", list_of(contents.entries_of(plan), describe_entry)},
               {"states", list_of(plan.states, describe_state)},
               {"weights", list_of(plan.weights, describe_weight)},
               {"constants", list_of(names.constants, describe_constant)},
               {"kernels", report_launches(contents)},
               {"graphs", report_graphs(contents)},
               {"cache_keys", report_cache_keys(contents.variants.front())},
               {"program", Json::parse(written.programs.front().json)}};
  for (const auto &[entry, sizes] : contents.specializations) {
    json["entries"][entry]["specializations"].push_back(sizes);
  }
  if (!contents.signature.empty()) {
    json["signature"] = Json::parse(contents.signature);
  }
  json["options"] = {{"dims", Json::object()}, {"states", contents.source_states}};
  for (const auto &[name, range] : contents.source_dims) {
    json["options"]["dims"][name] = {range.min, describe_bound(range.max)};
  }
  written.whole = lined(json);
  for (const char *key :
       {"source_ops", "options", "kernels", "graphs", "cache_keys", "program", "signature"}) {
    json.erase(key);
  }
  written.description = compact(json);
  return written;
}

}  // namespace frit
