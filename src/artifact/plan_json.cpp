#include "artifact/plan_json.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "artifact/folder.h"
#include "artifact/steps.h"
#include "ir/error.h"
#include "ir/limits.h"
#include "ir/text.h"
#include "schema/collectives.h"
#include "system/files.h"

namespace frit {
namespace {

using Json = nlohmann::ordered_json;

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

Json describe_transfer(const Transfer &transfer) {
  const auto &[exchange, elements] = transfer.collective;
  return {{"operation", collective_names.at(exchange.operation)},
          {"combine", combine_names.at(exchange.combine)},
          {"type", name_of(exchange.type)},
          {"elements", elements.text()},
          {"root", exchange.root},
          {"rank", exchange.rank},
          {"ranks", exchange.ranks},
          {"start", transfer.start},
          {"wait", transfer.wait},
          {"microseconds", transfer.microseconds}};
}

Json describe_entry(const EntryPlan &entry) {
  const Steps steps(entry);
  Json dims = Json::object();
  for (const runtime::Symbol &symbol : steps.symbols()) {
    dims[symbol.name] = {symbol.min, describe_bound(symbol.max)};
  }
  Json json = {{"name", entry.name},
               {"inputs", list_of(entry.inputs, describe_port)},
               {"outputs", list_of(entry.outputs, describe_port)},
               {"dims", dims}};
  if (!entry.flow.sequences.empty() && entry.transfers.empty()) {
    json["bounded_outputs"] = list_of(entry.largest_outputs, [](const auto &x) { return x.first; });
  }
  if (!entry.transfers.empty()) {
    json["collectives"] = list_of(entry.transfers, describe_transfer);
  }
  for (const auto &[name, symbol] : entry.bound_symbols) {
    json["data_dims"][name] = {symbol.range.min, describe_bound(symbol.range.max)};
  }
  return json;
}

int64_t largest_arena(const Plan &plan) {
  int64_t bytes = 0;
  for (const EntryPlan &entry : plan.entries) {
    for (const Sequence &sequence : sequences_of(entry)) {
      bytes = std::max(bytes, sequence.arena_bytes.range().max);
    }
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
    for (const Launch &launch : entry_launches(entry)) {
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
      if (variant.target.backend == Backend::cpu && !variant.target.as_cpp) {
        report.back()["tasks"] =
            std::stoll(read_file(variant.kernels[launch.kernel].folder / "tasks.txt"));
      }
      if (variant.kernels[launch.kernel].library.gemm) {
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
    for (const Launch &launch : call_launches(variant.plan)) {
      if (const std::string &symbol = variant.kernels[launch.kernel].symbol;
          !graphs.contains(symbol)) {
        graphs[symbol] = text_of(variant.plan.kernels[launch.kernel]);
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
    state_bytes = state_bytes + bytes_in(state.port.type, state.port.shape);
  }
  check_block("the state", state_bytes);
  for (const EntryPlan &entry : plan.entries) {
    for (const Sequence &sequence : sequences_of(entry)) {
      check_sizes(sequence);
    }
    Steps steps(entry);
    for (const Launch &launch : entry_launches(entry)) {
      for (const auto &[name, range] : plan.kernels[launch.kernel].symbols()) {
        steps.value_of(Dim::symbol(name, range), launch);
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
    written.programs.push_back(write_program(contents, variant));
    arena_bytes = std::max(arena_bytes, largest_arena(variant.plan));
    prepared_bytes = std::max(prepared_bytes, variant.plan.prepared_bytes);
    state_bytes = std::max(state_bytes, written.programs.back().state_bytes);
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
  if (!contents.quantization.empty()) {
    json["quantization"] = Json::parse(contents.quantization);
    json["precision"] = json["quantization"]["precision"];
  }
  if (!contents.signature.empty()) {
    json["signature"] = Json::parse(contents.signature);
  }
  json["options"] = {{"dims", Json::object()}, {"states", contents.source_states}};
  for (const auto &[name, range] : contents.source_dims) {
    json["options"]["dims"][name] = {range.min, describe_bound(range.max)};
  }
  written.whole = lined(json);
  for (const char *key : {"source_ops", "options", "kernels", "graphs", "cache_keys", "program",
                          "signature", "quantization"}) {
    json.erase(key);
  }
  written.description = compact(json);
  return written;
}

}  // namespace frit
