#include "harness/description.h"

#include <fmt/format.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <ranges>

#include "driver/architecture.h"
#include "ir/error.h"
#include "ir/text.h"

namespace frit::tools {
namespace {

using Json = nlohmann::json;

std::string text_at(const Json &json, const char *key) {
  return json.at(key).get<std::string>();
}

std::vector<std::string> texts_at(const Json &json, const char *key) {
  return json.at(key).get<std::vector<std::string>>();
}

std::vector<Port> read_ports(const Json &list, const std::map<std::string, Range> &dims) {
  std::vector<Port> ports;
  for (const Json &json : list) {
    const std::optional<ElementType> type = element_type_named(text_at(json, "type"));
    if (!type) {
      fail("there is no type '{}'", text_at(json, "type"));
    }
    Port &port = ports.emplace_back(Port{.name = text_at(json, "name"), .type = *type});
    for (const Json &extent : json.at("shape")) {
      port.shape.push_back(extent.is_string() ? parse_dim(extent.get<std::string>(), dims)
                                              : Dim(extent.get<int64_t>()));
    }
  }
  return ports;
}

Description::Kernel read_kernel(const Json &json) {
  Launch launch{.kind = text_at(json, "kind"),
                .ops = texts_at(json, "ops"),
                .layers = texts_at(json, "layers"),
                .in_place = json.at("in_place").get<bool>(),
                .verdict = {json.value("family", ""), json.value("variant", ""),
                            json.value("microseconds", 0.0),
                            json.value("refusals", std::vector<std::string>())}};
  for (const Json &boundary : json.at("boundaries")) {
    launch.boundaries.push_back(
        {text_at(boundary, "value"), text_at(boundary, "reader"), text_at(boundary, "reason")});
  }
  return {text_at(json, "symbol"), launch, json.value("tasks", int64_t{0})};
}

std::map<std::string, Range> read_ranges(const Json &json) {
  std::map<std::string, Range> ranges;
  for (const auto &[name, range] : json.items()) {
    ranges[name] = {range.at(0).get<int64_t>(),
                    range.at(1).is_null() ? Range::unbounded : range.at(1).get<int64_t>()};
  }
  return ranges;
}

Description::Entry read_entry(const Json &json, uint32_t index, const Json &kernels) {
  Description::Entry entry{index, text_at(json, "name"), read_ranges(json.at("dims"))};
  entry.inputs = read_ports(json.at("inputs"), entry.dims);
  entry.data_dims = read_ranges(json.value("data_dims", Json::object()));
  std::map<std::string, Range> dims = entry.data_dims;
  dims.insert(entry.dims.begin(), entry.dims.end());
  entry.outputs = read_ports(json.at("outputs"), dims);
  for (const Json &kernel : kernels) {
    if (text_at(kernel, "entry") == entry.name) {
      entry.kernels.push_back(read_kernel(kernel));
    }
  }
  for (const Json &each : json.value("collectives", Json::array())) {
    entry.collectives.push_back({text_at(each, "operation") + " of " + text_at(each, "type") + "[" +
                                     text_at(each, "elements") + "]",
                                 each.at("start").get<size_t>(), each.at("wait").get<size_t>(),
                                 each.value("microseconds", 0.0), each.at("rank").get<int>(),
                                 each.at("ranks").get<int>()});
  }
  return entry;
}

Description read_description(const Json &plan) {
  Description description{
      .name = text_at(plan, "name"),
      .target = target_named(text_at(plan, "target"), texts_at(plan, "architectures"),
                             text_at(plan, "precision")),
      .source_ops = plan.at("source_ops").get<int>(),
      .prepared_bytes = plan.at("prepared_bytes").get<int64_t>(),
      .state_bytes = plan.at("state_bytes").get<int64_t>(),
      .weights = read_ports(plan.at("weights"), {}),
      .graphs = plan.at("graphs"),
      .cache_keys = plan.at("cache_keys")};
  description.precision = text_at(plan, "precision");
  if (plan.contains("quantization")) {
    description.quantization = text_at(plan["quantization"], "summary");
    for (const Json &layer : plan["quantization"].at("layers")) {
      description.quantized_layers.push_back({text_at(layer, "name"), text_at(layer, "types")});
      if (layer.contains("error")) {
        description.quantized_layers.back().error = layer["error"].get<double>();
      }
    }
  }
  if (plan.contains("options")) {
    description.source_dims = read_ranges(plan["options"].at("dims"));
    plan["options"].at("states").get_to(description.source_states);
  }
  if (!plan.at("arena_bytes").is_null()) {
    description.arena_bytes = plan.at("arena_bytes").get<int64_t>();
  }
  for (const Json &entry : plan.at("entries")) {
    description.entries.push_back(
        read_entry(entry, description.entries.size(), plan.at("kernels")));
  }
  return description;
}

}  // namespace

Description describe_artifact(const std::filesystem::path &folder) {
  const ArtifactFolder artifact(folder);
  const Json plan = artifact.read_plan();
  try {
    Description description = read_description(plan);
    description.folder = artifact;
    return description;
  } catch (const std::exception &error) {
    fail("{} is damaged: {}", (folder / ArtifactFiles::plan).string(), error.what());
  }
}

Description describe_model(CompileOptions options) {
  const auto workspace = std::make_shared<TemporaryFolder>(std::filesystem::temp_directory_path());
  options.output = workspace->path() / "artifact";
  compile(options);
  Description description = describe_artifact(options.output);
  description.workspace = workspace;
  return description;
}

const Description::Entry &Description::entry_named(const std::string &wanted) const {
  for (const Entry &entry : entries) {
    if (wanted.empty() || entry.name == wanted) {
      return entry;
    }
  }
  fail("there is no entry '{}'; the model has: {}", wanted,
       fmt::join(entries | std::views::transform(&Entry::name), ", "));
}

int64_t usual_size(const Range &range) {
  return static_cast<int64_t>(nominal(Dim::symbol("size", range)));
}

SymbolValues sizes_within(const std::map<std::string, Range> &dims, const SymbolValues &wanted) {
  SymbolValues sizes;
  for (const auto &[name, range] : dims) {
    sizes[name] = wanted.contains(name) ? std::clamp(wanted.at(name), range.min, range.max)
                                        : usual_size(range);
  }
  return sizes;
}

void check_sizes(const SymbolValues &sizes, const std::map<std::string, Range> &dims) {
  for (const auto &[name, size] : sizes) {
    const auto range = dims.find(name);
    if (range == dims.end()) {
      fail("the model has no dimension '{}' that may vary; `frit explain` lists those it has",
           name);
    }
    if (size < range->second.min || size > range->second.max) {
      fail("dimension '{}' is {}, outside its range: the model was compiled for {}..{}", name, size,
           range->second.min, range->second.max);
    }
  }
}

int64_t bytes_in(const std::vector<Port> &ports) {
  int64_t bytes = 0;
  for (const Port &port : ports) {
    bytes += element_count(port.shape).evaluate({}) * bytes_of(port.type);
  }
  return bytes;
}

std::string target_text(const Description &artifact) {
  const Target &target = artifact.target;
  return fmt::format("{} {} in {}", name_of(target), architectures_text(target),
                     artifact.precision);
}

std::string type_text(const Tensor &tensor) {
  return fmt::format("{}[{}]", name_of(tensor.type()), fmt::join(tensor.extents(), ", "));
}

std::string counted(size_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string size_text(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count < 1e3) {
    return fmt::format("{} bytes", bytes);
  }
  return count < 999.5e3    ? fmt::format("{:.0f} kB", count / 1e3)
         : count < 999.95e6 ? fmt::format("{:.1f} MB", count / 1e6)
                            : fmt::format("{:.2f} GB", count / 1e9);
}

std::string listed(const std::vector<std::string> &names) {
  return fmt::format("{}", fmt::join(names, ", "));
}

}  // namespace frit::tools
