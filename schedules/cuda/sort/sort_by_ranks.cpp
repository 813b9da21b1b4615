#include "schedules/cuda/sort/sort_by_ranks.h"

#include "ir/compose.h"
#include "schedules/cuda/sort/keys.h"

namespace frit::cuda {
namespace {

class Ranker {
 public:
  Ranker(Graph &graph, const Node &argsort) : graph_(graph), node_(argsort), pairs_(argsort.shape) {
    pairs_.push_back(pairs_.back());
  }

  Value order() {
    const int own = node_.rank() - 1;
    const int other = own + 1;
    const Value keys = keys_of(graph_, node_.operands[0], node_.layer);
    std::vector<Value> operands = {along(keys, other), along(keys, own)};
    if (node_.integer("descending") == 1) {
      std::swap(operands[0], operands[1]);
    }
    const Value is_earlier = add(Op::less, {position(other), position(own)});
    const Value wins_tie = add(Op::bit_and, {add(Op::equal, operands), is_earlier});
    const Value precedes = add(Op::bit_or, {add(Op::less, operands), wins_tie});
    const Value ranks = sum(cast(graph_, precedes, ElementType::i32, node_.layer));

    const Value has_rank = add(Op::equal, {along(ranks, other), position(own)});
    const Value places = add(Op::select, {has_rank, position(other), like(position(other), 0)});
    return cast(graph_, sum(places), node_.type, node_.layer);
  }

 private:
  Value add(Op op, const std::vector<Value> &operands) {
    return graph_.add(op, operands, {}, node_.layer);
  }

  Value like(Value other, double number) {
    return filled(graph_, graph_[other].type, Shape(graph_[other].shape), number);
  }

  Value sum(Value terms) { return reduced(graph_, terms, "add", node_.layer); }

  Value position(int axis) { return iota(graph_, ElementType::i32, pairs_, axes_of(pairs_)[axis]); }

  // The rows, along one of the two axes of the pairs.
  Value along(Value rows, int axis) {
    Indices indices = axes_of(pairs_);
    indices.rbegin()[1] = indices[axis];
    indices.pop_back();
    return reindex(graph_, rows, pairs_, indices);
  }

  Graph &graph_;
  const Node &node_;
  Shape pairs_;  // each element, with each of its row
};

}  // namespace

Value sort_by_ranks(Graph &graph, const Node &argsort) {
  return Ranker(graph, argsort).order();
}

}  // namespace frit::cuda
