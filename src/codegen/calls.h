#pragma once

#include <Halide.h>

#include <string_view>

namespace frit {

// Whether an expression or a statement has a call of this name anywhere in it.
inline bool has_call(const Halide::Internal::IRHandle &code, std::string_view name) {
  class Search : public Halide::Internal::IRVisitor {
    using IRVisitor::visit;
    void visit(const Halide::Internal::Call *op) override {
      found = found || op->name == name;
      IRVisitor::visit(op);
    }

   public:
    std::string_view name;
    bool found = false;
  } search;
  search.name = name;
  code.accept(&search);
  return search.found;
}

}  // namespace frit
