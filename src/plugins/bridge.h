#pragma once

#include <vector>

#include "frit/model.h"
#include "frontend/builder.h"

namespace frit::api {

struct Dim::State {
  frit::Dim dim;
};

struct Array::State {
  frit::Array array;
};

// Between the handles that plugins hold and the compiler's own values.
struct Bridge {
  static Dim wrap(const frit::Dim &dim) {
    Dim handle;
    handle.state_ = std::make_shared<Dim::State>(Dim::State{dim});
    return handle;
  }

  static Array wrap(const frit::Array &array) {
    Array handle;
    handle.state_ = std::make_shared<Array::State>(Array::State{array});
    return handle;
  }

  static const frit::Dim &unwrap(const Dim &dim) { return dim.state_->dim; }
  static const frit::Array &unwrap(const Array &array) { return array.state_->array; }
  static ElementType unwrap(Type type) { return static_cast<ElementType>(type); }

  template <typename Item>
  static auto wrap(const std::vector<Item> &items) {
    std::vector<decltype(wrap(items[0]))> handles;
    handles.reserve(items.size());
    for (const Item &item : items) {
      handles.push_back(wrap(item));
    }
    return handles;
  }

  template <typename Handle>
  static auto unwrap(const std::vector<Handle> &handles) {
    std::vector<std::decay_t<decltype(unwrap(handles[0]))>> items;
    items.reserve(handles.size());
    for (const Handle &handle : handles) {
      items.push_back(unwrap(handle));
    }
    return items;
  }
};

static_assert(static_cast<int>(f64) == static_cast<int>(ElementType::f64) &&
              static_cast<int>(f16) == static_cast<int>(ElementType::f16));

}  // namespace frit::api
