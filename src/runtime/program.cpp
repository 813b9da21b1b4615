#include "runtime/program.h"

#include <algorithm>
#include <limits>

#include "runtime/support/json_document.h"

namespace frit::runtime {
namespace {

using Json = nlohmann::json;

// Each in the order of its enumeration.
constexpr std::array step_names = {"constant", "extent",  "add",    "multiply",
                                   "quotient", "minimum", "maximum"};
constexpr std::array space_names = {"input",    "output",   "state", "weight",
                                    "constant", "prepared", "arena"};

const std::string &text(const Json &json) {
  return json.get_ref<const std::string &>();
}

int64_t integer(const Json &json) {
  return json.get<int64_t>();
}

size_t count(const Json &json) {
  return integer(json);
}

template <typename Enumeration, typename Names>
Enumeration named(const Names &names, const Json &json) {
  return static_cast<Enumeration>(std::ranges::find(names, text(json)) - names.begin());
}

template <typename Read>
auto read_all(const Json &list, Read read) {
  std::vector<std::decay_t<decltype(read(list))>> items;
  for (const Json &item : list) {
    items.push_back(read(item));
  }
  return items;
}

Step read_step(const Json &json) {
  return {named<Step::Kind>(step_names, json.at(0)), integer(json.at(1)), integer(json.at(2))};
}

Argument read_argument(const Json &json) {
  return {named<Space>(space_names, json.at(0)), count(json.at(1)), count(json.at(2)),
          count(json.at(3))};
}

template <typename Number>
std::vector<Number> numbers(const Json &list) {
  return read_all(list, [](const Json &json) { return static_cast<Number>(integer(json)); });
}

TensorMap read_map(const Json &json) {
  return {.argument = count(json.at("input")),
          .type = text(json.at("type")),
          .offset = count(json.at("offset")),
          .extents = read_all(json.at("extents"), count),
          .strides = read_all(json.at("strides"), count),
          .box = numbers<uint32_t>(json.at("box")),
          .lower = numbers<int>(json.at("lower")),
          .upper = numbers<int>(json.at("upper")),
          .steps = numbers<uint32_t>(json.at("steps"))};
}

Grid read_grid(const Json &json) {
  return {.blocks = count(json.at("blocks")),
          .slack = count(json.at("slack")),
          .aligned = read_all(json.at("aligned"), count),
          .maps = read_all(json.at("maps"), read_map)};
}

LibraryMatrix read_matrix(const Json &json) {
  return {count(json.at(0)), count(json.at(1)), count(json.at(2)), json.at(3).get<bool>()};
}

template <typename Read>
auto read_optional(const Json &json, const char *key, Read read) {
  return json.contains(key) ? std::optional(read(json.at(key))) : std::nullopt;
}

LibraryCall read_library_call(const Json &json) {
  return {.operand_type = find_type(&Type::name, text(json.at("operand_type"))),
          .result_type = find_type(&Type::name, text(json.at("result_type"))),
          .rows = count(json.at("rows")),
          .depth = count(json.at("depth")),
          .columns = count(json.at("columns")),
          .left = read_matrix(json.at("left")),
          .right = read_matrix(json.at("right")),
          .result = read_matrix(json.at("result")),
          .bias = read_optional(json, "bias", read_matrix),
          .addend = read_optional(json, "addend", read_matrix),
          .slack = count(json.at("slack"))};
}

Sequence read_sequence(const Json &json) {
  Sequence sequence{.steps = read_all(json.at("steps"), read_step),
                    .arena_bytes = count(json.at("arena_bytes"))};
  for (const Json &launch : json.at("launches")) {
    sequence.launches.push_back({.kernel = count(launch.at("kernel")),
                                 .first_argument = sequence.arguments.size(),
                                 .argument_count = launch.at("arguments").size(),
                                 .symbols = read_all(launch.at("symbols"), count),
                                 .elements = count(launch.at("elements")),
                                 .grids = read_all(launch.at("grids"), read_grid),
                                 .library = read_optional(launch, "library", read_library_call),
                                 .after = read_optional(launch, "after", numbers<size_t>),
                                 .label = launch.contains("label") ? text(launch["label"]) : ""});
    for (const Json &argument : launch.at("arguments")) {
      sequence.arguments.push_back(read_argument(argument));
    }
  }
  return sequence;
}

std::string extent_name(const Json &extent) {
  return extent.is_string() ? text(extent) : std::to_string(integer(extent));
}

// `described` is the public description of the ports, and `computed` has their expressions.
std::vector<Port> read_ports(const Json &described, const Json &computed) {
  std::vector<Port> ports;
  for (const Json &port : described) {
    const Json &expressions = computed.at(ports.size());
    ports.push_back({.name = text(port.at("name")),
                     .type = find_type(&Type::name, text(port.at("type"))),
                     .extents = read_all(expressions.at("extents"), count),
                     .extent_names = read_all(port.at("shape"), extent_name),
                     .bytes = count(expressions.at("bytes"))});
  }
  return ports;
}

Symbol read_symbol(const Json &json) {
  const Json &max = json.at("max");
  return {.name = text(json.at("name")),
          .min = integer(json.at("min")),
          .max = max.is_null() ? std::numeric_limits<int64_t>::max() : integer(max),
          .input = count(json.at("input")),
          .axis = count(json.at("axis")),
          .value = count(json.at("value"))};
}

Entry read_entry(const Json &described, const Json &computed) {
  return {.name = text(described.at("name")),
          .inputs = read_ports(described.at("inputs"), computed.at("inputs")),
          .outputs = read_ports(described.at("outputs"), computed.at("outputs")),
          .symbols = read_all(computed.at("symbols"), read_symbol),
          .sequence = read_sequence(computed)};
}

// Their sequences follow those of all the entries, in order.
void read_specializations(Program &program, const Json &described, const Json &computed) {
  size_t next = program.entries.size();
  for (size_t index = 0; index < program.entries.size(); ++index) {
    Entry &entry = program.entries[index];
    if (!described.at(index).contains("specializations")) {
      continue;
    }
    for (const Json &sizes : described.at(index).at("specializations")) {
      Specialization specialization{.sequence = read_sequence(computed.at(next++))};
      for (const Symbol &symbol : entry.symbols) {
        if (sizes.contains(symbol.name)) {
          specialization.sizes.emplace_back(symbol.value, integer(sizes.at(symbol.name)));
        }
      }
      entry.specializations.push_back(std::move(specialization));
    }
  }
}

Weight read_weight(const Json &json) {
  return {.name = text(json.at("name")),
          .type = find_type(&Type::name, text(json.at("type"))),
          .extents = read_all(json.at("shape"), integer),
          .aliases = json.contains("aliases") ? read_all(json.at("aliases"), text)
                                              : std::vector<std::string>()};
}

OptionalState read_optional_state(const Json &json) {
  return {read_weight(json), count(json.at("offset"))};
}

InitialState read_initial_state(const Json &json) {
  return {count(json.at("weight")), count(json.at("offset")), count(json.at("bytes"))};
}

Function read_function(const Json &json) {
  Function function{.symbol = text(json.at("symbol")),
                    .shared_bytes = static_cast<unsigned>(count(json.at("shared_bytes"))),
                    .resident = static_cast<unsigned>(count(json.at("resident"))),
                    .overlaps = json.at("overlaps").get<bool>(),
                    .list_words = count(json.at("list_words"))};
  std::ranges::copy(read_all(json.at("threads"), count), function.threads.begin());
  return function;
}

Kernel read_kernel(const Json &json) {
  return {.symbol = text(json.at("symbol")),
          .functions = read_all(json.at("functions"), read_function)};
}

void mark_kept_weights(Program &program) {
  for (const InitialState &state : program.initial_states) {
    program.weights[state.weight].kept = true;
  }
  const auto keep_those_of = [&](const Sequence &sequence) {
    for (const Argument &argument : sequence.arguments) {
      if (argument.space == Space::weight) {
        program.weights[argument.index].kept = true;
      }
    }
  };
  for (const Entry &entry : program.entries) {
    keep_those_of(entry.sequence);
    for (const Specialization &specialization : entry.specializations) {
      keep_those_of(specialization.sequence);
    }
  }
}

}  // namespace

size_t Weight::bytes() const {
  size_t bytes = type->bytes;
  for (const int64_t extent : extents) {
    bytes *= extent;
  }
  return bytes;
}

Program read_program(const frit_image_variant &variant) {
  const JsonDocument plan(static_cast<const char *>(frit_image_plan));
  const JsonDocument variants_program(variant.program);
  const Json &described = plan.root();
  const Json &computed = variants_program.root();
  const auto offset_of_state = [&](const char *name) -> std::optional<size_t> {
    const Json &offsets = computed.at("state_offsets");
    return offsets.contains(name) ? std::optional(count(offsets.at(name))) : std::nullopt;
  };
  Program program{.kernels = read_all(computed.at("kernels"), read_kernel),
                  .weights = read_all(described.at("weights"), read_weight),
                  .initial_states = read_all(computed.at("initial_states"), read_initial_state),
                  .optional_states = read_all(computed.at("optional_states"), read_optional_state),
                  .named_constants = read_all(described.at("constants"), read_weight),
                  .constants = variant.constants,
                  .constant_bytes = count(computed.at("constant_bytes")),
                  .prepared_bytes = count(computed.at("prepared_bytes")),
                  .state_bytes = count(computed.at("state_bytes")),
                  .seeds_offset = offset_of_state(".seeds_drawn"),
                  .entropy_offset = offset_of_state(".entropy"),
                  .uses_library = computed.at("uses_library").get<bool>(),
                  .prepare = read_sequence(computed.at("prepare"))};
  for (const Json &entry : described.at("entries")) {
    program.entries.push_back(read_entry(entry, computed.at("entries").at(program.entries.size())));
  }
  for (size_t index = 0; index < program.kernels.size(); ++index) {
    program.kernels[index].code = variant.kernels[index];
  }
  read_specializations(program, described.at("entries"), computed.at("entries"));
  mark_kept_weights(program);
  return program;
}

}  // namespace frit::runtime
