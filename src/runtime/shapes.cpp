#include "runtime/shapes.h"

#include <algorithm>
#include <limits>
#include <string>

#include "runtime/support/failure.h"

namespace frit::runtime {
namespace {

// Kernels index buffers, and take dimensions, in 32 bits.
constexpr int64_t index_limit = std::numeric_limits<int32_t>::max();

template <typename... Parts>
[[noreturn]] void invalid(const Parts &...parts) {
  refuse(FRIT_INVALID_ARGUMENT, parts...);
}

std::span<const int64_t> extents_of(const frit_tensor &tensor) {
  return {tensor.shape, static_cast<size_t>(tensor.rank)};
}

std::string shape_of(const Port &port) {
  std::string text;
  for (const std::string &name : port.extent_names) {
    text += (text.empty() ? "" : ", ") + name;
  }
  return "[" + text + "]";
}

template <typename Named>
std::string names_of(const std::vector<Named> &items) {
  std::string text;
  for (const Named &item : items) {
    text += (text.empty() ? "" : ", ") + item.name;
  }
  return text;
}

void check_count(const char *role, const Entry &entry, const std::vector<Port> &ports,
                 const frit_tensor *tensors, uint32_t count) {
  if (count != ports.size()) {
    invalid("entry '", entry.name, "' has ", ports.size(), " ", role, "s (", names_of(ports),
            "), but the call has ", count);
  }
  if (count > 0 && tensors == nullptr) {
    invalid("the call's ", role, "s are null");
  }
}

void check_type(const char *role, const Port &port, const frit_tensor &tensor) {
  if (tensor.type != info_of(port.type).code) {
    const auto given = type_with(&TypeInfo::code, tensor.type);
    invalid(role, " '", port.name, "' must have type ", name_of(port.type), ", but has ",
            given ? join(name_of(*given)) : join("the unknown type ", tensor.type));
  }
}

void check_rank(const Port &port, const frit_tensor &tensor) {
  if (tensor.rank != std::ssize(port.extents)) {
    invalid("input '", port.name, "' must have rank ", port.extents.size(), " and shape ",
            shape_of(port), ", but has rank ", tensor.rank);
  }
  if (tensor.rank > 0 && tensor.shape == nullptr) {
    invalid("the shape of input '", port.name, "' is null");
  }
}

void check_ranges(const Entry &entry, const frit_call &call, const Values &values) {
  for (const Symbol &symbol : entry.symbols) {
    const int64_t value = values[symbol.value];
    const int64_t max = std::min(symbol.max, index_limit);
    if (value < symbol.min || value > max) {
      invalid("input '", entry.inputs[symbol.input].name, "' has shape ",
              extents_of(call.inputs[symbol.input]), ", so by axis ", symbol.axis, " dimension '",
              symbol.name, "' is ", value, ", but the model was compiled for ", symbol.min, "..",
              max);
    }
  }
}

// For a message: which input gave a named extent its value.
std::string origin_of(const Entry &entry, Expression extent) {
  const auto symbol = std::ranges::find(entry.symbols, extent, &Symbol::value);
  if (symbol == entry.symbols.end()) {
    return "";
  }
  return join(": dimension '", symbol->name, "' is set by axis ", symbol->axis, " of input '",
              entry.inputs[symbol->input].name, "'");
}

void check_extents(const Entry &entry, const frit_call &call, const Values &values) {
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    const Port &port = entry.inputs[index];
    const auto given = extents_of(call.inputs[index]);
    for (size_t axis = 0; axis < given.size(); ++axis) {
      if (given[axis] != values[port.extents[axis]]) {
        invalid("input '", port.name, "' has shape ", given, ", but its shape is ", shape_of(port),
                ", so axis ", axis, " must be ", values[port.extents[axis]],
                origin_of(entry, port.extents[axis]));
      }
    }
  }
}

bool is_indexable(const Sequence &sequence, const Values &values) {
  return std::ranges::all_of(sequence.arguments, [&](const Argument &buffer) {
    return values[buffer.elements] <= index_limit;
  });
}

void check_sizes(const Entry &entry, const Values &values, bool fits) {
  if (!fits || !is_indexable(entry.sequence, values)) {
    std::string dims;
    for (const Symbol &symbol : entry.symbols) {
      dims += join(" ", symbol.name, "=", values[symbol.value]);
    }
    invalid("a tensor would have 2^31 elements or more, which kernels cannot index; split the ",
            "call of entry '", entry.name, "'", dims);
  }
}

void describe(const Port &port, std::span<const Expression> extents, const Values &values,
              frit_tensor &tensor) {
  if (tensor.type != 0) {
    check_type("output", port, tensor);
  }
  if (tensor.shape != nullptr) {
    if (tensor.rank < std::ssize(extents)) {
      invalid("output '", port.name, "' has shape ", shape_of(port), ", but its `rank` says ",
              "that there is room for only ", tensor.rank, " extents");
    }
    std::ranges::transform(extents, tensor.shape,
                           [&](Expression extent) { return values[extent]; });
  }
  tensor.type = info_of(port.type).code;
  tensor.rank = static_cast<int32_t>(extents.size());
}

void check_buffer(const char *role, const Port &port, const frit_tensor &tensor,
                  const Values &values) {
  const auto bytes = static_cast<uint64_t>(values[port.bytes]);
  if (bytes == 0) {
    return;
  }
  if (tensor.data == nullptr) {
    invalid("the data of ", role, " '", port.name, "' is null");
  }
  if (tensor.capacity < bytes) {
    invalid(role, " '", port.name, "' needs ", bytes, " bytes, but its capacity is ",
            tensor.capacity);
  }
  if ((reinterpret_cast<uintptr_t>(tensor.data) & (bytes_of(port.type) - 1)) != 0) {
    invalid("the data of ", role, " '", port.name, "' must be aligned to ", bytes_of(port.type),
            " bytes");
  }
}

struct Span {
  const void *data = nullptr;
  uint64_t bytes = 0;

  bool overlaps(const Span &other) const {
    const auto first = reinterpret_cast<uintptr_t>(data);
    const auto second = reinterpret_cast<uintptr_t>(other.data);
    return std::max(first, second) < std::min(first + bytes, second + other.bytes);
  }
};

Span span_of(const Port &port, const frit_tensor &tensor, const Values &values) {
  return {tensor.data, static_cast<uint64_t>(values[port.bytes])};
}

}  // namespace

bool evaluate(const Sequence &sequence, std::span<const frit_tensor> inputs, Values &values,
              std::span<const int64_t> bound) {
  const auto extent_of = [&](int64_t input, int64_t axis) { return inputs[input].shape[axis]; };
  return evaluate_steps(sequence.steps, extent_of, bound, values);
}

void evaluate_bound(const Entry &entry, const Sequence &sequence, const frit_call &call,
                    std::span<const int64_t> bound, Values &values) {
  if (!evaluate(sequence, {call.inputs, call.input_count}, values, bound) ||
      !is_indexable(sequence, values)) {
    values.clear();
    invalid("a tensor would have 2^31 elements or more, which kernels cannot index, at the sizes ",
            "that this call of entry '", entry.name, "' came to");
  }
}

const Entry &checked_entry(const Program &program, const frit_call *call) {
  if (call == nullptr || call->size < sizeof(frit_call)) {
    invalid("the call must be a frit_call whose `size` is sizeof(frit_call)");
  }
  if (call->entry >= program.entries.size()) {
    invalid("there is no entry ", call->entry, "; the model has ", program.entries.size(), " (",
            names_of(program.entries), ")");
  }
  const Entry &entry = program.entries[call->entry];
  check_count("input", entry, entry.inputs, call->inputs, call->input_count);
  check_count("output", entry, entry.outputs, call->outputs, call->output_count);
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    check_type("input", entry.inputs[index], call->inputs[index]);
    check_rank(entry.inputs[index], call->inputs[index]);
  }
  return entry;
}

void bind_shapes(const Entry &entry, const frit_call &call, Values &values) {
  try {
    const bool fits = evaluate(entry.sequence, {call.inputs, call.input_count}, values);
    check_ranges(entry, call, values);
    check_extents(entry, call, values);
    check_sizes(entry, values, fits);
  } catch (...) {
    values.clear();
    throw;
  }
}

bool shapes_are_bound(const Entry &entry, const frit_call &call, const Values &values) {
  if (values.empty()) {
    return false;
  }
  const auto value_of = [&](Expression extent) { return values[extent]; };
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    const auto given = extents_of(call.inputs[index]);
    if (!std::ranges::equal(entry.inputs[index].extents, given, {}, value_of)) {
      return false;
    }
  }
  return true;
}

void describe_outputs(std::span<const Port> outputs, const frit_call &call, const Values &values) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    describe(outputs[index], outputs[index].extents, values, call.outputs[index]);
  }
}

void bound_outputs(const Entry &entry, const frit_call &call, const Values &values) {
  for (size_t index = 0; index < entry.outputs.size(); ++index) {
    const Port &port = entry.outputs[index];
    const bool is_exact = port.largest_extents.empty();
    describe(port, is_exact ? port.extents : port.largest_extents, values, call.outputs[index]);
    int64_t elements = 1;
    for (const Expression extent : port.largest_extents) {
      elements = std::min(elements * values[extent], index_limit);
    }
    if (call.outputs[index].data == nullptr) {
      call.outputs[index].capacity = is_exact ? values[port.bytes] : elements * bytes_of(port.type);
    }
  }
}

void check_inputs(const Entry &entry, const frit_call &call, const Values &values) {
  for (size_t index = 0; index < entry.inputs.size(); ++index) {
    check_buffer("input", entry.inputs[index], call.inputs[index], values);
  }
}

void check_outputs(std::span<const Port> outputs, const Entry &entry, const frit_call &call,
                   const Values &entry_values, const Values &values, size_t state_bytes) {
  for (size_t index = 0; index < outputs.size(); ++index) {
    const Port &port = outputs[index];
    check_buffer("output", port, call.outputs[index], values);
    const Span output = span_of(port, call.outputs[index], values);
    for (size_t other = 0; other < entry.inputs.size(); ++other) {
      if (output.overlaps(span_of(entry.inputs[other], call.inputs[other], entry_values))) {
        invalid("output '", port.name, "' overlaps input '", entry.inputs[other].name, "'");
      }
    }
    for (size_t other = 0; other < index; ++other) {
      if (output.overlaps(span_of(outputs[other], call.outputs[other], values))) {
        invalid("output '", port.name, "' overlaps output '", outputs[other].name, "'");
      }
    }
    if (output.overlaps({call.state, state_bytes})) {
      invalid("output '", port.name, "' overlaps the state");
    }
  }
}

}  // namespace frit::runtime
