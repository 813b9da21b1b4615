#include "plugins/registry.h"

#include <dlfcn.h>
#include <fmt/format.h>

#include <map>
#include <set>
#include <string_view>
#include <utility>

#include "frit/plugin.h"
#include "ir/error.h"

static_assert(std::string_view(FRIT_PLUGIN_VERSION) == FRIT_VERSION);

namespace frit {
namespace {

struct Registration {
  std::string version;
  std::string kind;
  std::string name;
  Registered function;
  std::string file;
};

// Those of the plugin that is loading. An exception must not pass through dlopen, so they are
// checked after it.
std::vector<Registration> arrivals;
std::map<std::string, std::map<std::string, Registration>> registry;

void accept(const Registration &registration) {
  const auto [held, is_new] = registry[registration.kind].emplace(registration.name, registration);
  if (is_new) {
    return;
  }
  if (registration.kind == "model") {
    fail("{} has two FRIT_MODELs, and a generator describes one", registration.file);
  }
  fail("the {} '{}' is in both {} and {}", registration.kind, registration.name, held->second.file,
       registration.file);
}

}  // namespace

void load_plugin(const std::filesystem::path &file, bool is_generator) {
  // Lazily, so that a plugin of another version gets as far as saying which.
  void *handle = dlopen(std::filesystem::absolute(file).c_str(), RTLD_LAZY | RTLD_LOCAL);
  if (handle == nullptr) {
    fail("cannot load {} as a plugin of Frit {}: {}", file.string(), FRIT_VERSION, dlerror());
  }
  static std::set<void *> loaded;
  if (loaded.insert(handle).second && arrivals.empty()) {
    fail("{} is no plugin: it has no FRIT_MODEL, FRIT_LAYER or FRIT_SCHEDULE", file.string());
  }
  for (Registration &registration : std::exchange(arrivals, {})) {
    if (registration.version != FRIT_VERSION) {
      fail("{} was built against Frit {}, and this is Frit {}; build it again", file.string(),
           registration.version, FRIT_VERSION);
    }
    registration.file = file;
    if (is_generator || registration.kind != "model") {
      accept(registration);
    }
  }
  if (is_generator && registry["model"].empty()) {
    fail("{} has no FRIT_MODEL; a library of layers or schedules goes with --plugin",
         file.string());
  }
}

std::vector<std::string> registered_names(const std::string &kind) {
  std::vector<std::string> names;
  for (const auto &[name, registration] : registry[kind]) {
    names.push_back(name);
  }
  return names;
}

Registered registered(const std::string &kind, const std::string &name) {
  const auto found = registry[kind].find(name);
  if (found != registry[kind].end()) {
    return found->second.function;
  }
  if (registry[kind].empty()) {
    fail("there is no {} '{}'; give the library that has it with --plugin", kind, name);
  }
  fail("there is no {} '{}'; the plugins have '{}'", kind, name,
       fmt::join(registered_names(kind), "', '"));
}

}  // namespace frit

void frit_register(const char *version, const char *kind, const char *name, void (*function)()) {
  frit::arrivals.push_back({version, kind, name, function});
}
