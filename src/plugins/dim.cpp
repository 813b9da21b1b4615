#include "plugins/bridge.h"

namespace frit::api {

Dim::Dim(int64_t value) : state_(std::make_shared<State>(State{value})) {}

std::optional<int64_t> Dim::constant() const {
  return state_->dim.constant();
}

std::string Dim::text() const {
  return state_->dim.text();
}

Dim operator+(const Dim &left, const Dim &right) {
  return Bridge::wrap(Bridge::unwrap(left) + Bridge::unwrap(right));
}

Dim operator-(const Dim &left, const Dim &right) {
  return Bridge::wrap(Bridge::unwrap(left) - Bridge::unwrap(right));
}

Dim operator*(const Dim &left, const Dim &right) {
  return Bridge::wrap(Bridge::unwrap(left) * Bridge::unwrap(right));
}

Dim operator/(const Dim &left, const Dim &right) {
  return Bridge::wrap(Bridge::unwrap(left) / Bridge::unwrap(right));
}

bool operator==(const Dim &left, const Dim &right) {
  return Bridge::unwrap(left) == Bridge::unwrap(right);
}

}  // namespace frit::api
