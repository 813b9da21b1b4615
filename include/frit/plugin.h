#pragma once

// What the headers for models, layers and schedules share. Sources that include them are built into
// a plugin: a shared library that links nothing, and that Frit's compiler loads.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

// C++ has no stable ABI, so a plugin loads only into the version of Frit that it was built against.
#define FRIT_PLUGIN_VERSION "0.1.0"

// The one call that a plugin makes as it loads, and so the one whose form never changes.
extern "C" void frit_register(const char *version, const char *kind, const char *name,
                              void (*function)());

// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define FRIT_REGISTER(kind, name, function) FRIT_REGISTER_AS(__COUNTER__, kind, name, function)
#define FRIT_REGISTER_AS(number, ...) FRIT_REGISTER_NUMBERED(number, __VA_ARGS__)
#define FRIT_REGISTER_NUMBERED(number, kind, name, function)                                   \
  [[maybe_unused]] static const bool frit_registered_##number =                                \
      (frit_register(FRIT_PLUGIN_VERSION, kind, name, reinterpret_cast<void (*)()>(function)), \
       true);

namespace frit::api {

enum Backend : uint8_t { cpu, cuda };

// An extent: a number, or an expression over a model's named dimensions.
class Dim {
 public:
  Dim(int64_t value = 0);  // NOLINT(google-explicit-constructor)

  std::optional<int64_t> constant() const;
  std::string text() const;

 private:
  friend struct Bridge;
  struct State;
  std::shared_ptr<const State> state_;
};

Dim operator+(const Dim &left, const Dim &right);
Dim operator-(const Dim &left, const Dim &right);
Dim operator*(const Dim &left, const Dim &right);
// Rounds down.
Dim operator/(const Dim &left, const Dim &right);
// True only if they are equal for every value of the dimensions.
bool operator==(const Dim &left, const Dim &right);

// Outermost axis first, as in NumPy.
using Shape = std::vector<Dim>;
using Shapes = std::vector<Shape>;

}  // namespace frit::api

// A plugin spells these as frit::Dim and so on. The compiler has classes of its own by those names.
#ifndef FRIT_COMPILER
namespace frit {
using namespace api;
}
#endif
