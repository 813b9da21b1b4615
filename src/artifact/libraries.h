#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "artifact/contents.h"
#include "artifact/plan_json.h"

namespace frit {

// The linker's flags for what the static library needs.
std::vector<std::string> system_libraries(Backend backend);

// Links the kernels, the plan and the runtime into the two libraries, in `workspace`. NAME_api is
// the only global symbol of each, and the same contents give the same bytes.
void link_libraries(const Contents &contents, const WrittenPlan &plan,
                    const std::filesystem::path &workspace);

}  // namespace frit
