#pragma once

#include <string_view>

#include "frontend/imported_model.h"

namespace frit {

// Replays the builder calls that the Python package wrote down for a PyTorch graph. The format is
// private to the two, and `python/frit/_torch/script.py` describes it. It holds no weight's values.
ImportedModel replay_script(std::string_view text);

}  // namespace frit
