#include "formats/runtime_type.h"

#include "ir/error.h"

namespace frit {

const runtime::Type &runtime_type(ElementType type) {
  const runtime::Type *found = runtime::find_type(&runtime::Type::name, name_of(type));
  if (found == nullptr) {
    fail("the runtime has no type {}", name_of(type));
  }
  return *found;
}

ElementType element_type(const runtime::Type &type) {
  const std::optional<ElementType> found = element_type_named(type.name);
  if (!found) {
    fail("the compiler has no type {}", type.name);
  }
  return *found;
}

}  // namespace frit
