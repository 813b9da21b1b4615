#pragma once

#include <Halide.h>

#include <algorithm>
#include <string_view>
#include <vector>

namespace frit {

// Each node of one kind in an expression or a statement, which must outlive the result.
template <typename Node>
std::vector<const Node *> find_nodes(const Halide::Internal::IRHandle &code) {
  class Search : public Halide::Internal::IRGraphVisitor {
    using IRGraphVisitor::visit;
    void visit(const Node *op) override {
      found.push_back(op);
      IRGraphVisitor::visit(op);
    }

   public:
    std::vector<const Node *> found;
  } search;
  code.accept(&search);
  return search.found;
}

inline bool has_call(const Halide::Internal::IRHandle &code, std::string_view name) {
  return std::ranges::count(find_nodes<Halide::Internal::Call>(code), name,
                            &Halide::Internal::Call::name) > 0;
}

}  // namespace frit
