#include "artifact/program.h"

#include <algorithm>
#include <functional>
#include <map>

#include "artifact/labels.h"
#include "artifact/steps.h"
#include "ir/error.h"
#include "ir/text.h"
#include "planner/memory/branches.h"
#include "runtime/support/memory.h"
#include "schema/program_json.h"
#include "system/files.h"

namespace frit {
namespace {

using Json = nlohmann::json;
using runtime::Expression;

using ValueOf = std::function<Expression(const Dim &)>;

// `described` is as the kernel's worker wrote it, with each size as the text of a Dim.
runtime::KernelVariant variant_of(Json described, const std::map<std::string, Range> &symbols,
                                  const ValueOf &value_of) {
  const auto resolve = [&](Json &size) {
    size = value_of(parse_dim(size.get<std::string>(), symbols));
  };
  resolve(described["blocks"]);
  resolve(described["slack"]);
  for (Json &map : described["maps"]) {
    resolve(map["offset"]);
    std::ranges::for_each(map["extents"], resolve);
    std::ranges::for_each(map["strides"], resolve);
  }
  return described.get<runtime::KernelVariant>();
}

runtime::Gemm<Expression> gemm_of(const runtime::Gemm<Dim> &gemm, const ValueOf &value_of) {
  const auto matrix_of = [&](const runtime::Gemm<Dim>::Matrix &matrix) {
    return runtime::Gemm<Expression>::Matrix{matrix.argument, value_of(matrix.offset),
                                             value_of(matrix.stride), matrix.is_transposed};
  };
  return {.operand_type = gemm.operand_type,
          .result_type = gemm.result_type,
          .rows = value_of(gemm.rows),
          .depth = value_of(gemm.depth),
          .columns = value_of(gemm.columns),
          .left = matrix_of(gemm.left),
          .right = matrix_of(gemm.right),
          .result = matrix_of(gemm.result),
          .bias = gemm.bias ? std::optional(matrix_of(*gemm.bias)) : std::nullopt,
          .addend = gemm.addend ? std::optional(matrix_of(*gemm.addend)) : std::nullopt,
          .slack = value_of(gemm.slack)};
}

std::vector<runtime::Port> ports_of(const std::vector<Port> &ports, Steps &steps) {
  std::vector<runtime::Port> written;
  for (const Port &port : ports) {
    runtime::Port &own = written.emplace_back(runtime::Port{port.name, port.type});
    for (const Dim &extent : port.shape) {
      own.extents.push_back(steps.value_of(extent));
      own.extent_names.push_back(extent.text());
    }
    own.bytes = steps.value_of(bytes_in(port.type, port.shape));
  }
  return written;
}

std::vector<runtime::Port> outputs_of(const EntryPlan &entry, Steps &steps) {
  std::vector<runtime::Port> outputs = ports_of(entry.outputs, steps);
  for (const auto &[index, shape] : entry.largest_outputs) {
    for (const Dim &extent : shape) {
      outputs[index].largest_extents.push_back(steps.value_of(extent));
    }
  }
  return outputs;
}

runtime::Control<Expression> control_of(const runtime::Control<Dim> &control, Steps &steps) {
  if (const auto *bind = std::get_if<runtime::BindDim<Dim>>(&control)) {
    return runtime::BindDim<Expression>{bind->symbol, bind->name,     bind->min,
                                        bind->max,    bind->variable, steps.value_of(bind->value)};
  }
  if (const auto *assertion = std::get_if<runtime::Assert<Dim>>(&control)) {
    return runtime::Assert<Expression>{steps.value_of(assertion->condition), assertion->message};
  }
  if (const auto *branch = std::get_if<runtime::If<Dim>>(&control)) {
    return runtime::If<Expression>{steps.value_of(branch->condition), branch->then,
                                   branch->otherwise};
  }
  if (const auto *swap = std::get_if<runtime::Swap>(&control)) {
    return *swap;
  }
  if (const auto *collective = std::get_if<runtime::Collective<Dim>>(&control)) {
    return runtime::Collective<Expression>{collective->exchange,
                                           steps.value_of(collective->elements)};
  }
  if (const auto *wait = std::get_if<runtime::Wait>(&control)) {
    return *wait;
  }
  return std::get<runtime::While>(control);
}

uint64_t digest_of_collectives(const Plan &plan) {
  std::string text;
  for (const EntryPlan &entry : plan.entries) {
    for (const Transfer &transfer : entry.transfers) {
      const auto &[exchange, elements] = transfer.collective;
      text += fmt::format("{} {} {} {} {} {};", entry.name, exchange.operation, exchange.combine,
                          name_of(exchange.type), exchange.root, elements.text());
    }
  }
  return std::hash<std::string>()(text);
}

class ProgramWriter {
 public:
  ProgramWriter(const Contents &contents, const Variant &variant)
      : contents_(contents), variant_(variant), plan_(variant.plan) {}

  WrittenProgram write() {
    // The artifact's order of weights is its first variant's.
    for (const Port &weight : contents_.variants.front().plan.weights) {
      weights_.emplace(weight.name, program_.weights.size());
      program_.weights.push_back(stored(weight));
    }
    const std::string constants = lay_out_constants();
    std::ranges::for_each(plan_.states, [&](const StatePlan &state) { add_state(state); });
    std::ranges::for_each(variant_.kernels, [&](const auto &kernel) { add_kernel(kernel); });
    program_.collectives_digest = digest_of_collectives(plan_);
    program_.prepared_bytes = plan_.prepared_bytes;
    program_.prepare = sequence_of(plan_.prepare, Steps(EntryPlan()));
    for (const EntryPlan &entry : contents_.entries_of(plan_)) {
      add_entry(entry);
    }
    for (size_t index = 0; index < contents_.specializations.size(); ++index) {
      specialize(contents_.specializations[index], plan_.entries[program_.entries.size() + index]);
    }
    return {Json(program_).dump(-1, ' ', false, Json::error_handler_t::replace), constants,
            static_cast<int64_t>(program_.state_bytes)};
  }

 private:
  bool is_cuda() const { return variant_.target.backend == Backend::cuda; }

  runtime::Weight stored(const Port &port) const {
    runtime::Weight weight{port.name, port.type, static_extents(port.shape).value()};
    if (const auto &aliases = contents_.source_names.aliases; aliases.contains(port.name)) {
      weight.aliases.assign(aliases.at(port.name).begin(), aliases.at(port.name).end());
    }
    return weight;
  }

  size_t weight_named(const std::string &name) const {
    const auto weight = weights_.find(name);
    if (weight == weights_.end()) {
      fail("the plan needs a weight '{}' that the artifact lacks", name);
    }
    return weight->second;
  }

  // The kernels' constants, and then the values that `load` compares given tensors with.
  std::string lay_out_constants() {
    std::string bytes;
    for (const Tensor &constant : plan_.constants) {
      bytes.resize(runtime::round_up(bytes.size(), buffer_alignment));
      constant_offsets_.push_back(std::ssize(bytes));
      bytes += as_text(constant.bytes());
    }
    program_.constant_bytes = bytes.size();
    for (const auto &[name, value] : contents_.source_names.constants) {
      program_.named_constants.push_back({name, value.type(), value.extents()});
      bytes += as_text(value.bytes());
    }
    return bytes;
  }

  void add_state(const StatePlan &state) {
    const runtime::Weight tensor = stored(state.port);
    const size_t offset = runtime::round_up(program_.state_bytes, buffer_alignment);
    state_offsets_.push_back(static_cast<int64_t>(offset));
    program_.state_bytes = offset + tensor.bytes();
    if (state.starts_as_weight) {
      program_.initial_states.push_back({weight_named(tensor.name), offset, tensor.bytes()});
      program_.weights[weight_named(tensor.name)].kept = true;
    } else {
      program_.optional_states.push_back({tensor, offset});
    }
    if (tensor.name == ".seeds_drawn") {
      program_.seeds_offset = offset;
    } else if (tensor.name == ".entropy") {
      program_.entropy_offset = offset;
    }
  }

  void add_kernel(const CompiledKernel &kernel) {
    const Json &variants = kernel_variants_.emplace_back(
        is_cuda() ? Json::parse(read_file(kernel.folder / "launch.json")) : Json::array());
    kernel_symbols_.push_back(plan_.kernels[program_.kernels.size()].symbols());
    program_.kernels.push_back({kernel.symbol, variants.get<std::vector<runtime::Function>>()});
    program_.has_extern_calls |= kernel.library.gemm.has_value();
  }

  runtime::Argument argument_of(const Buffer &buffer, Steps &steps) const {
    const size_t index = buffer.space == Space::weight
                             ? weight_named(plan_.weights[buffer.index].name)
                             : buffer.index;
    const int64_t start = buffer.space == Space::constant ? constant_offsets_[index]
                          : buffer.space == Space::state  ? state_offsets_[index]
                                                          : 0;
    return {buffer.space, index, steps.value_of(buffer.offset + buffer.inset + start),
            steps.value_of(element_count(buffer.shape))};
  }

  runtime::Action action_of(const Launch &planned, Steps &steps) const {
    const size_t kernel = planned.kernel;
    const ValueOf value_of = [&](const Dim &dim) { return steps.value_of(dim, planned); };
    runtime::Launch launch{.kernel = kernel};
    for (const auto &[name, range] : kernel_symbols_[kernel]) {
      launch.symbols.push_back(value_of(Dim::symbol(name, range)));
    }
    for (const Json &described : kernel_variants_[kernel]) {
      launch.variants.push_back(variant_of(described, kernel_symbols_[kernel], value_of));
    }
    if (const auto &gemm = variant_.kernels[kernel].library.gemm) {
      return runtime::ExternCall{gemm_of(*gemm, value_of), launch};
    }
    return launch;
  }

  runtime::Sequence sequence_of(const Sequence &planned, Steps steps) const {
    const auto predecessors = is_cuda() ? predecessors_of(planned, plan_.kernels) : std::nullopt;
    runtime::Sequence sequence;
    for (const Launch &launch : planned.launches) {
      const size_t position = sequence.commands.size();
      sequence.commands.push_back(
          {.action = action_of(launch, steps),
           .first_argument = sequence.arguments.size(),
           .argument_count = launch.arguments.size(),
           .elements = steps.value_of(launch.elements),
           .after = predecessors ? std::optional(predecessors->at(position)) : std::nullopt,
           .label = is_cuda() ? label_of(launch) : ""});
      for (const Buffer &buffer : launch.arguments) {
        sequence.arguments.push_back(argument_of(buffer, steps));
      }
    }
    for (const auto &[variable, bytes, grows, offset] : planned.reservations) {
      sequence.reservations.push_back(
          {variable, steps.value_of(bytes), grows,
           offset ? std::optional(steps.value_of(*offset)) : std::nullopt});
    }
    for (const runtime::Control<Dim> &control : planned.controls) {
      sequence.controls.push_back(control_of(control, steps));
    }
    sequence.arena_bytes = steps.value_of(planned.arena_bytes);
    sequence.steps = steps.steps();
    return sequence;
  }

  const runtime::Sequence &keep_weights_of(const runtime::Sequence &sequence) {
    for (const runtime::Argument &argument : sequence.arguments) {
      if (argument.space == Space::weight) {
        program_.weights[argument.index].kept = true;
      }
    }
    return sequence;
  }

  runtime::ControlFlow<runtime::Sequence> flow_of(const EntryPlan &entry) {
    runtime::ControlFlow<runtime::Sequence> flow{
        {}, entry.flow.start, entry.flow.slots, entry.flow.symbols};
    for (const Sequence &sequence : entry.flow.sequences) {
      flow.sequences.push_back(keep_weights_of(sequence_of(sequence, Steps(entry))));
    }
    return flow;
  }

  void add_entry(const EntryPlan &entry) {
    Steps steps(entry);
    program_.entries.push_back({.name = entry.name,
                                .inputs = ports_of(entry.inputs, steps),
                                .outputs = outputs_of(entry, steps),
                                .symbols = steps.symbols(),
                                .flow = flow_of(entry),
                                .sequence = keep_weights_of(sequence_of(entry.sequence, steps))});
  }

  void specialize(const Specialization &special, const EntryPlan &planned) {
    runtime::Entry &entry = program_.entries[special.entry];
    runtime::Specialization &added = entry.specializations.emplace_back();
    for (const runtime::Symbol &symbol : entry.symbols) {
      if (special.sizes.contains(symbol.name)) {
        added.sizes.emplace_back(symbol.value, special.sizes.at(symbol.name));
      }
    }
    Steps steps(planned);
    added.outputs = outputs_of(planned, steps);
    added.flow = flow_of(planned);
    added.sequence = keep_weights_of(sequence_of(planned.sequence, steps));
  }

  const Contents &contents_;
  const Variant &variant_;
  const Plan &plan_;
  runtime::Program program_;
  std::map<std::string, size_t> weights_;
  std::vector<int64_t> constant_offsets_;
  std::vector<int64_t> state_offsets_;
  std::vector<Json> kernel_variants_;
  std::vector<std::map<std::string, Range>> kernel_symbols_;
};

}  // namespace

WrittenProgram write_program(const Contents &contents, const Variant &variant) {
  return ProgramWriter(contents, variant).write();
}

}  // namespace frit
