#include "planner/control/regroup_collectives.h"

#include <algorithm>
#include <map>

#include "ir/collectives.h"
#include "ir/compose.h"
#include "ir/rewrite.h"

namespace frit {
namespace {

constexpr size_t most_in_bucket = 16;
// Fewer would leave a GEMM's tiles too few.
constexpr int64_t fewest_rows = 256;

using Bucket = std::vector<Value>;  // of waits

// How many of its operand's equal parts go to different ranks.
int64_t parts_sent(const Node &collective) {
  const std::string &operation = collective.text("operation");
  return operation == "reduce_scatter" || operation == "all_to_all" ? collective.integer("ranks")
                                                                    : 1;
}

bool is_plain_matmul(const Node &node) {
  return node.op == Op::matmul && node.rank() == 2 && node.attributes.empty() &&
         static_extents(node.shape);
}

// A value's rows fall into equal parts, and a chunk has its share of each.
struct Chunk {
  int64_t parts = 1;
  int64_t count = 1;
  int64_t number = 0;

  Value of(Graph &graph, Value value) const {
    const Dim width = graph[value].shape.back();
    const Dim rows = element_count(graph[value].shape) / width / (parts * count);
    const Value all = reshape(graph, value, {parts, count, rows, width});
    return reshape(graph, slice(graph, all, 1, number, 1), {parts * rows, width});
  }
};

// Of pieces that each have their share of so many parts.
Value interleaved(Graph &graph, std::vector<Value> pieces, int64_t parts, const Shape &shape) {
  for (Value &piece : pieces) {
    const Shape own = graph[piece].shape;
    piece = reshape(graph, piece, {parts, own[0] / parts, own[1]});
  }
  return reshape(graph, concat(graph, pieces, 1), shape);
}

class Regrouper {
 public:
  Regrouper(const Graph &graph, const Machine &machine)
      : old_(graph), machine_(machine), users_(graph.users()), renamed_(graph.size()) {}

  // A bucket comes after all that needs only the earlier ones.
  Graph regroup() {
    const std::vector<size_t> needs = waits_before(old_);
    const std::vector<Bucket> buckets = buckets_of(needs);
    std::vector<size_t> levels = {0};
    for (size_t index = 0; index < buckets.size(); ++index) {
      levels.insert(levels.end(), buckets[index].size(), index + 1);
    }
    std::vector<std::vector<Value>> members(buckets.size() + 1);
    for (Value value = 0; value < old_.size(); ++value) {
      members[levels[needs[value]]].push_back(value);
    }
    for (size_t level = 0; level < members.size(); ++level) {
      std::ranges::for_each(members[level], [&](Value value) { copy(value); });
      if (level < buckets.size() && !split(buckets[level])) {
        join(buckets[level]);
      }
    }
    copy_results(old_, new_, renamed_);
    return remove_dead_code(new_);
  }

 private:
  const Node &start_of(Value wait) const { return old_[old_[wait].operands[0]]; }
  Value operand_of(Value wait) const { return start_of(wait).operands[0]; }
  Shape shape_of(Value wait) const {
    return collective_shape(start_of(wait), old_[operand_of(wait)]);
  }

  double time_of(Value wait, int64_t chunks = 1) const {
    const Node &operand = old_[operand_of(wait)];
    const int64_t bytes = bytes_in(operand.type, operand.shape).range().max / chunks;
    return machine_.link.microseconds(operation_of(start_of(wait)), static_cast<double>(bytes),
                                      start_of(wait).integer("ranks"));
  }

  // Those that take no longer to send than to start.
  std::vector<Bucket> buckets_of(const std::vector<size_t> &needs) const {
    const auto is_small = [&](Value wait) { return time_of(wait) <= 2 * machine_.link.latency; };
    const auto kind_of = [&](Value wait) {
      Attributes attributes = start_of(wait).attributes;
      attributes.erase("number");
      return std::pair(attributes, old_[operand_of(wait)].type);
    };
    std::vector<Bucket> buckets;
    for (const Value wait : old_.nodes_of(Op::wait)) {
      const Value first = buckets.empty() ? wait : buckets.back().front();
      if (first == wait || buckets.back().size() == most_in_bucket || !is_small(first) ||
          !is_small(wait) || kind_of(first) != kind_of(wait) ||
          needs[operand_of(wait)] >= needs[first]) {
        buckets.emplace_back();
      }
      buckets.back().push_back(wait);
    }
    return buckets;
  }

  void copy(Value value) {
    const Node &node = old_[value];
    if (node.op == Op::result) {
      renamed_[value] = renamed_[node.operands[0]];
    } else if (const auto gathered = gathered_.find(value); gathered != gathered_.end()) {
      auto [pieces, ranks] = gathered->second;
      for (Value &piece : pieces) {
        piece = new_.add(Op::matmul, {piece, renamed_[node.operands[1]]}, {}, node.layer);
      }
      renamed_[value] = interleaved(new_, pieces, ranks, node.shape);
    } else if (node.op == Op::reindex) {
      renamed_[value] = reindex(new_, renamed_[node.operands[0]], node.shape, node.dims("indices"));
    } else if (node.op != Op::collective && node.op != Op::wait) {
      renamed_[value] = new_.add(with_operands(node, renamed_));
    }
  }

  // The result of one that is like that of `wait`.
  Value exchanged(Value wait, Value operand) {
    const Node &like = start_of(wait);
    Attributes attributes = like.attributes;
    attributes["number"] = Dim(new_.size());
    const Value started = new_.add(Op::collective, {operand}, attributes, like.layer);
    return new_.add({Op::result,
                     new_[operand].type,
                     collective_shape(like, new_[operand]),
                     {new_.add(Op::wait, {started})},
                     {{"index", Dim(0)}}});
  }

  void join(const Bucket &bucket) {
    if (bucket.size() == 1) {
      renamed_[bucket[0]] = exchanged(bucket[0], renamed_[operand_of(bucket[0])]);
      return;
    }
    const int64_t parts = parts_sent(start_of(bucket[0]));
    std::vector<Value> pieces;
    for (const Value wait : bucket) {
      const Dim count = element_count(old_[operand_of(wait)].shape);
      pieces.push_back(reshape(new_, renamed_[operand_of(wait)], {parts, count / parts}));
    }
    const Value all = exchanged(bucket[0], concat(new_, pieces, 1));
    Dim start = 0;
    for (size_t index = 0; index < bucket.size(); ++index) {
      const Dim width = new_[pieces[index]].shape[1];
      renamed_[bucket[index]] =
          reshape(new_, slice(new_, all, 1, start, width), shape_of(bucket[index]));
      start = start + width;
    }
  }

  // The matmul of which a value is made row by row, if nothing else needs that.
  std::optional<Value> matmul_before(Value value) const {
    const Node &node = old_[value];
    if (users_[value].size() != 1 || std::ranges::count(old_.results(), value) > 0) {
      return std::nullopt;
    }
    if (class_of(node.op) == OpClass::map || keeps_rows(old_, node)) {
      return matmul_before(node.operands[0]);
    }
    return is_plain_matmul(node) ? std::optional(value) : std::nullopt;
  }

  // The matmul that alone reads a value, as its rows.
  std::optional<Value> matmul_after(Value value) const {
    if (users_[value].size() != 1) {
      return std::nullopt;
    }
    const Value user = users_[value][0];
    if (old_[user].op == Op::result || keeps_rows(old_, old_[user])) {
      return matmul_after(user);
    }
    const bool is_left = is_plain_matmul(old_[user]) && old_[user].operands[0] == value;
    return is_left ? std::optional(user) : std::nullopt;
  }

  // Of a value that `matmul_before` takes.
  Value computed_chunk(Value value, const Chunk &chunk) {
    Node node = with_operands(old_[value], renamed_);
    if (node.op == Op::reindex) {
      return computed_chunk(old_[value].operands[0], chunk);
    }
    if (node.op == Op::matmul) {
      return new_.add(node.op, {chunk.of(new_, node.operands[0]), node.operands[1]}, {},
                      node.layer);
    }
    node.operands[0] = computed_chunk(old_[value].operands[0], chunk);
    for (size_t index = 1; index < node.operands.size(); ++index) {
      node.operands[index] = chunk.of(new_, node.operands[index]);
    }
    node.shape = new_[node.operands[0]].shape;
    return new_.add(std::move(node));
  }

  // Each chunk reads all the weights again, and the results are copied together.
  int64_t quickest_count(Value wait, const Node &matmul, int64_t parts) const {
    const Node &right = old_[matmul.operands[1]];
    const int64_t rows = matmul.shape[0].evaluate({});
    const auto streaming = [&](const Node &node) {
      return nominal(bytes_in(node.type, node.shape)) / machine_.bytes_per_microsecond;
    };
    const double arithmetic =
        nominal(element_count(right.shape) * rows) / machine_.products_per_microsecond;
    const auto time_in = [&](int64_t count) {
      const auto chunks = static_cast<double>(count);
      const double work =
          machine_.launch_microseconds + std::max(arithmetic / chunks, streaming(right));
      const double transfer = time_of(wait, count);
      return work + transfer + (chunks - 1) * std::max(work, transfer) +
             (count > 1 ? 2 * streaming(matmul) : 0);
    };
    int64_t best = 1;
    for (const int64_t count : {2, 4, 8}) {
      if (rows % (parts * count) == 0 && rows / count >= fewest_rows &&
          time_in(count) < 0.95 * time_in(best)) {
        best = count;
      }
    }
    return best;
  }

  bool split(const Bucket &bucket) {
    const Value wait = bucket[0];
    const Node &start = start_of(wait);
    const bool gathers = start.text("operation") == "all_gather";
    const auto matmul = gathers ? matmul_after(wait) : matmul_before(operand_of(wait));
    if (bucket.size() > 1 || !matmul || start.text("operation") == "all_to_all") {
      return false;
    }
    const int64_t parts = gathers ? start.integer("ranks") : parts_sent(start);
    Chunk chunk{gathers ? 1 : parts, quickest_count(wait, old_[*matmul], parts)};
    if (chunk.count == 1) {
      return false;
    }
    std::vector<Value> pieces;
    for (; chunk.number < chunk.count; ++chunk.number) {
      pieces.push_back(exchanged(wait, gathers ? chunk.of(new_, renamed_[operand_of(wait)])
                                               : computed_chunk(operand_of(wait), chunk)));
    }
    if (gathers) {
      gathered_[*matmul] = {pieces, parts};
    }
    renamed_[wait] = interleaved(new_, pieces, gathers ? parts : 1, shape_of(wait));
    return true;
  }

  const Graph &old_;
  const Machine &machine_;
  std::vector<std::vector<Value>> users_;
  Graph new_;
  std::vector<Value> renamed_;  // for a wait, its result
  // For a matmul whose rows come in chunks: those, and from how many ranks.
  std::map<Value, std::pair<std::vector<Value>, int64_t>> gathered_;
};

}  // namespace

Graph regroup_collectives(Graph graph, const Machine &machine) {
  const std::vector<Value> starts = graph.nodes_of(Op::collective);
  const auto regroups = [&](Value start) { return graph[start].attributes.contains("regroups"); };
  // With control flow, the model is about to be refused.
  if (starts.empty() || !std::ranges::all_of(starts, regroups) ||
      !graph.nodes_of(Op::region).empty() || !graph.nodes_of(Op::bind).empty()) {
    return graph;
  }
  return Regrouper(graph, machine).regroup();
}

}  // namespace frit
