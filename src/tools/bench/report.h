#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "bench/bench.h"

namespace frit::tools {

// If ceilings were measured, these list each distinct kernel, the one that takes most of a call
// first.
std::string report_as_text(const Measurement &measured);
std::string report_as_json(const Measurement &measured);

// The launches end to end, in the Trace Event format that Perfetto and Chrome open. Collectives
// have a track of their own, with their predicted times.
void write_trace(const std::filesystem::path &file, const Description::Entry &entry,
                 const std::vector<TimedLaunch> &launches);

}  // namespace frit::tools
