#include "cli/description.h"

#include <nlohmann/json.hpp>

#include "ir/error.h"
#include "ir/text.h"

namespace frit::cli {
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
  return {text_at(json, "symbol"), launch};
}

Description::Entry read_entry(const Json &json, const Json &kernels) {
  Description::Entry entry{.name = text_at(json, "name")};
  for (const auto &[name, range] : json.at("dims").items()) {
    entry.dims[name] = {range.at(0).get<int64_t>(),
                        range.at(1).is_null() ? Range::unbounded : range.at(1).get<int64_t>()};
  }
  entry.inputs = read_ports(json.at("inputs"), entry.dims);
  entry.outputs = read_ports(json.at("outputs"), entry.dims);
  for (const Json &kernel : kernels) {
    if (text_at(kernel, "entry") == entry.name) {
      entry.kernels.push_back(read_kernel(kernel));
    }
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
      .graphs = plan.value("graphs", std::map<std::string, std::string>()),
      .cache_keys = plan.value("cache_keys", std::map<std::string, std::string>())};
  if (!plan.at("arena_bytes").is_null()) {
    description.arena_bytes = plan.at("arena_bytes").get<int64_t>();
  }
  for (const Json &entry : plan.at("entries")) {
    description.entries.push_back(read_entry(entry, plan.at("kernels")));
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

std::string counted(size_t count, const std::string &noun) {
  return std::to_string(count) + " " + noun + (count == 1 ? "" : "s");
}

std::string size_text(int64_t bytes) {
  const auto count = static_cast<double>(bytes);
  if (count < 1e3) {
    return fmt::format("{} bytes", bytes);
  }
  return count < 999.5e3 ? fmt::format("{:.0f} kB", count / 1e3)
                         : fmt::format("{:.1f} MB", count / 1e6);
}

std::string listed(const std::vector<std::string> &names) {
  std::string text;
  for (const std::string &name : names) {
    text += (text.empty() ? "" : ", ") + name;
  }
  return text;
}

}  // namespace frit::cli
