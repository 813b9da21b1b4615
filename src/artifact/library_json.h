#pragma once

#include <nlohmann/json.hpp>

#include "artifact/steps.h"
#include "planner/library_product.h"

namespace frit {

// What `runtime/program.h` has as a LibraryCall.
nlohmann::ordered_json write_library_call(const LibraryProduct &product, Steps &steps);

}  // namespace frit
