#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "driver/records.h"
#include "ir/dim.h"

// A trial is a folder of candidates for one kernel, or for the kernels about one boundary. Building
// it needs no device, and timing it needs no compiler.
//
//   trial.json   what `Trial` holds
//   lib0.so      the kernel with its defaults, as an artifact's library
//   lib1.so ...  the kernel with each candidate's settings

namespace frit::tools {

// One of the kernel's buffers, as an input or an output of the libraries' one entry.
struct TrialBuffer {
  ElementType type = ElementType::f32;
  int64_t elements = 0;
  bool is_output = false;
  // A model streams its weights from memory, and one kernel called over and over would find them
  // in a cache. So the entry runs it several times, each with its own copy of the weights.
  bool is_weight = false;
};

struct Trial {
  Record subject;  // the kernel or the boundary, and the device, with no settings
  Target target;
  SymbolValues dims;
  int uses = 0;  // how many of the model's launches are of this kernel
  std::string label;
  double tolerance = 0;
  int64_t integers = 0;  // the value of every integer that the kernel reads
  int copies = 1;        // of each weight
  std::vector<TrialBuffer> buffers;
  std::vector<Settings> candidates;  // the first is empty: the defaults

  // From one copy of a weight to the next, in elements.
  static int64_t stride_of(const TrialBuffer &buffer);
  // The elements of a buffer with all its copies.
  int64_t elements_of(const TrialBuffer &buffer) const;
};

constexpr const char *trial_model_name = "candidate";
std::filesystem::path library_of(const std::filesystem::path &trial, size_t candidate);

bool is_trial(const std::filesystem::path &folder);
Trial read_trial(const std::filesystem::path &folder);
void write_trial(const std::filesystem::path &folder, const Trial &trial);

}  // namespace frit::tools
