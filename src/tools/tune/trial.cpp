#include "tune/trial.h"

#include <nlohmann/json.hpp>

#include "ir/error.h"
#include "planner/plan.h"
#include "runtime/support/memory.h"
#include "system/files.h"

namespace frit::tools {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

constexpr int trial_version = 2;
constexpr const char *trial_file = "trial.json";

Trial trial_of(const Json &json) {
  if (json.at("version") != trial_version) {
    fail("it is of another version; build the candidates again");
  }
  Trial trial{.subject = {.subject = json.at("boundary").get<bool>() ? Record::Subject::boundary
                                                                     : Record::Subject::kernel,
                          .name = json.at("kernel"),
                          .conditions = json.at("conditions")},
              .target = target_named(json.at("target").get<std::string>(), json.at("architectures"),
                                     json.at("precision").get<std::string>()),
              .dims = json.at("dims"),
              .uses = json.at("uses"),
              .label = json.at("label"),
              .tolerance = json.at("tolerance"),
              .integers = json.at("integers"),
              .copies = json.at("launches"),
              .candidates = json.at("candidates")};
  for (const Json &buffer : json.at("buffers")) {
    trial.buffers.push_back({element_type_named(buffer.at("type").get<std::string>()).value(),
                             buffer.at("elements"), buffer.at("output"), buffer.at("weight")});
  }
  return trial;
}

}  // namespace

int64_t Trial::stride_of(const TrialBuffer &buffer) {
  return static_cast<int64_t>(runtime::round_up(buffer.elements, buffer_alignment));
}

int64_t Trial::elements_of(const TrialBuffer &buffer) const {
  return buffer.is_weight ? copies * stride_of(buffer) : buffer.elements;
}

fs::path library_of(const fs::path &trial, size_t candidate) {
  return trial / fmt::format("lib{}.so", candidate);
}

bool is_trial(const fs::path &folder) {
  return fs::exists(folder / trial_file);
}

Trial read_trial(const fs::path &folder) {
  const std::string text = read_file(folder / trial_file);
  try {
    return trial_of(Json::parse(text));
  } catch (const std::exception &error) {
    fail("cannot use {}: {}", (folder / trial_file).string(), error.what());
  }
}

void write_trial(const fs::path &folder, const Trial &trial) {
  Json buffers = Json::array();
  for (const auto &[type, elements, is_output, is_weight] : trial.buffers) {
    buffers.push_back({{"type", name_of(type)},
                       {"elements", elements},
                       {"output", is_output},
                       {"weight", is_weight}});
  }
  const Json json = {{"version", trial_version},
                     {"kernel", trial.subject.name},
                     {"boundary", trial.subject.subject == Record::Subject::boundary},
                     {"conditions", trial.subject.conditions},
                     {"target", name_of(trial.target)},
                     {"architectures", trial.target.architectures},
                     {"precision", name_of(trial.target.precision)},
                     {"dims", trial.dims},
                     {"uses", trial.uses},
                     {"label", trial.label},
                     {"tolerance", trial.tolerance},
                     {"integers", trial.integers},
                     {"launches", trial.copies},
                     {"buffers", buffers},
                     {"candidates", trial.candidates}};
  write_file(folder / trial_file, json.dump(1, ' ', false, Json::error_handler_t::replace));
}

}  // namespace frit::tools
