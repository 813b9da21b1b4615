#pragma once

#include <filesystem>
#include <map>
#include <set>
#include <string>

#include "frontend/custom_ops.h"
#include "frontend/imported_model.h"

namespace frit {

// Gives a model with the one entry "main". `dims` must have a range for each dimension that the
// file's inputs leave open, and no other name. `docs/onnx.md` has the ops and the limits.
ImportedModel import_onnx(const std::filesystem::path &file,
                          const std::map<std::string, Range> &dims, const CustomOps &custom = {});

struct ImportedPorts {
  std::map<std::string, Array> arrays;  // the file's inputs and outputs
  std::set<std::string> dims;           // those that it leaves open
};

// Adds the file's inputs, nodes and weights to a builder, and marks no output. `dims` may hold more
// than the file needs.
ImportedPorts import_onnx_into(Builder &builder, const std::filesystem::path &file,
                               const std::map<std::string, Range> &dims, const CustomOps &custom);

}  // namespace frit
