#pragma once

#include "ir/op.h"
#include "reference/array.h"

namespace frit::reference {

// A map op that `is_arithmetic`, on operands of `type`. A unary op ignores `right`.
Element apply(Op op, ElementType type, Element left, Element right = {});

Element convert(Element value, ElementType from, ElementType to);
// The bits of `value`, rounded to `from`, as a `to`.
Element reinterpret(Element value, ElementType from, ElementType to);

// What folding nothing with `add`, `multiply`, `minimum` or `maximum` gives.
Element identity_of(Op combine, ElementType type);

}  // namespace frit::reference
