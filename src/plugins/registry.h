#pragma once

#include <filesystem>
#include <string>
#include <vector>

// What the plugins in this process have registered. A kind is "model", "layer" or "schedule".

namespace frit {

// Throws if the file is no plugin, is of another version of Frit, or takes a name that is taken.
// Only a `generator` may hold the model; another plugin's is passed over.
void load_plugin(const std::filesystem::path &file, bool is_generator = false);

std::vector<std::string> registered_names(const std::string &kind);

// Throws an Error that lists the names there are. The caller casts it to its kind's own type.
using Registered = void (*)();
Registered registered(const std::string &kind, const std::string &name);

}  // namespace frit
