#pragma once

#include <map>
#include <stdexcept>
#include <string>
#include <string_view>
#include <vector>

#include "ir/dim.h"

// The values of options that are repeated as NAME=VALUE.

namespace frit::cli {

// A command line that is wrong whatever the files hold.
class UsageError : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

// "past=present"
std::map<std::string, std::string> parse_states(const std::vector<std::string> &arguments);
// "batch=1..32" or "seq=128"
std::map<std::string, Range> parse_ranges(const std::vector<std::string> &arguments);
// "seq=128"
SymbolValues parse_sizes(const std::vector<std::string> &arguments, std::string_view option);
// "batch=1,seq=128"
std::vector<SymbolValues> parse_specializations(const std::vector<std::string> &arguments);
// "position=100"
std::map<std::string, double> parse_fills(const std::vector<std::string> &arguments);
// "ids=ids.npy"
std::map<std::string, std::string> parse_inputs(const std::vector<std::string> &arguments);

}  // namespace frit::cli
