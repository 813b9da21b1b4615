#pragma once

#include <filesystem>
#include <string>

#include "artifact/contents.h"
#include "artifact/plan_json.h"

// The C that joins one model to the runtime, by defining what `runtime/image.h` declares.

namespace frit {

// The name of a CPU variant's table of kernels. With ".c" it is that of the table's source.
std::string table_of(const Variant &variant);

// Writes image.c, the files that it embeds, and on a CPU each variant's table. They name each other
// by relative paths, so they are compiled from within `folder`.
void write_image(const Contents &contents, const WrittenPlan &plan,
                 const std::filesystem::path &folder);

}  // namespace frit
