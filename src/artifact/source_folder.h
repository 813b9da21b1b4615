#pragma once

#include <filesystem>

#include "artifact/contents.h"
#include "artifact/plan_json.h"

namespace frit {

// For the target "cpp": writes in `folder` all the source of the shared library, which is the
// kernels, the plan and the runtime, and a Makefile that builds it with nothing of Frit's.
void write_source_folder(const Contents &contents, const WrittenPlan &plan,
                         const std::filesystem::path &folder);

}  // namespace frit
