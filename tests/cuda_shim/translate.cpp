#include "translate.h"

#include <algorithm>
#include <cctype>

namespace shim {
namespace {

bool is_in_word(char letter) {
  return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '_';
}

class Translator {
 public:
  explicit Translator(std::string_view source) : rest_(source) {}

  std::string run() {
    while (!rest_.empty()) {
      if (rest_.starts_with("extern __shared__")) {
        translate_shared_array();
        continue;
      }
      const std::string_view token = take();
      if (token == "asm") {
        translate_asm();
        continue;
      }
      if (token == "__global__") {
        Translator(rest_).export_kernel(exports_);
      }
      text_ += token;
    }
    return text_ + exports_;
  }

 private:
  // A word, a string, a comment, or else one character.
  std::string_view take() {
    size_t length = std::ranges::find_if_not(rest_, is_in_word) - rest_.begin();
    if (rest_.starts_with("//")) {
      length = rest_.find('\n');
    } else if (rest_.starts_with("/*")) {
      length = rest_.find("*/") + 2;
    } else if (rest_.starts_with('"')) {
      for (length = 1; rest_.at(length) != '"';) {
        length += rest_[length] == '\\' ? 2 : 1;
      }
      ++length;
    }
    const std::string_view token = rest_.substr(0, std::max<size_t>(length, 1));
    rest_.remove_prefix(token.size());
    return token;
  }

  // Goes past `end`, and gives what came before it.
  std::string_view take_until(char end) {
    const std::string_view before = rest_.substr(0, rest_.find(end));
    rest_ = rest_.substr(before.size() + 1);
    return before;
  }

  void translate_shared_array() {
    const std::string_view start = take_until('[');
    take_until(']');
    text_ += "static unsigned char *const &";
    text_ += start.substr(start.rfind(' ') + 1);
    text_ += " = shim::device.shared";
  }

  // `asm("text" : "=r"(a) : "f"(b) : "memory")` becomes
  // `SHIM_ASM("text", "=rf", SHIM_OUTPUT(a), SHIM_FLOAT(b))`.
  void translate_asm() {
    take_until('(');
    std::string instructions;
    std::string constraints;
    std::string operands;
    int colons = 0;
    for (int depth = 0; !rest_.empty();) {
      const std::string_view token = take();
      if (token == ")" && depth == 0) {
        break;
      }
      if (depth == 0 && token == ":") {
        ++colons;
      } else if (colons == 0) {
        instructions += token;
      } else if (depth == 0 && token.starts_with('"') && colons < 3) {
        constraints += token.substr(1, token.size() - 2);
        operands += colons == 1        ? ", SHIM_OUTPUT"
                    : token == "\"f\"" ? ", SHIM_FLOAT"
                                       : ", SHIM_BITS";
      } else if (depth > 0 || (token != "," && !token.starts_with('"'))) {
        operands += token;
      }
      depth += token == "(" ? 1 : token == ")" ? -1 : 0;
    }
    text_ += "SHIM_ASM(" + instructions + ", \"" + constraints + '"' + operands + ")";
  }

  // Its name is the first word before a bracket that is not one of CUDA's.
  void export_kernel(std::string &exports) {
    std::string_view cluster = "1";
    std::string name;
    while (!rest_.empty() && (name.starts_with("__") || !rest_.starts_with('('))) {
      name = take();
      if (name == "__cluster_dims__") {
        take_until('(');
        cluster = take_until(')');
      }
    }
    exports += "\nextern \"C\" const shim::Kernel " + name + "_on_host = shim::on_host<" + name +
               ", " + std::string(cluster) + ">();\n";
  }

  std::string_view rest_;
  std::string text_;
  std::string exports_;
};

}  // namespace

std::string translate(std::string_view source) {
  return Translator(source).run();
}

}  // namespace shim
