#include "schedules/cuda/reduction/choose.h"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>

#include "kernel/element_loops.h"
#include "kernel/strides.h"
#include "schedules/any/split_reductions.h"
#include "schedules/cuda/reduction/lower.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

constexpr int block_threads = 128;
constexpr int deepest_block = 64;  // CUDA's limit on the third axis of threads

class Chooser {
 public:
  explicit Chooser(const Fusion &fusion)
      : fusion_(fusion),
        operand_(fusion.operands[0]),
        length_(operand_.shape.back()),
        last_(static_cast<int>(operand_.shape.size()) - 1),
        rows_(element_count({operand_.shape.begin(), operand_.shape.end() - 1})),
        address_(operand_.main_address.value_or(flatten(axes_of(operand_.shape), operand_.shape))),
        keeps_row_(class_of(fusion.anchor.value().op) == OpClass::row),
        loops_(fusion.loops) {}

  Choice choose() {
    tiling_.has_tile = !fusion_.is_users;
    if (tiling_.has_tile) {
      arrange_loops();
    }
    tiling_.is_across ? share_columns() : share_rows();
    tiling_.keeps_loads = keeps_loads();
    if (keeps_row_) {
      tiling_.registers = fusion_.parameter("registers", tiling_.registers, {64, 96, 128, 255});
    }
    const int threads = tiling_.lanes * tiling_.tile[0] * tiling_.tile[1];
    return {fmt::format("{} threads a row{}, {} a block", tiling_.lanes,
                        tiling_.is_across ? " of strided elements" : "", threads),
            roofline(fusion_, 0.85), tiling_, loops_,
            tiling_.has_tile ? std::optional(operand_loops()) : std::nullopt};
  }

 private:
  size_t outer_loops() const { return loops_.extents.size() - (keeps_row_ ? 1 : 0); }
  // Of the loops over rows, from the innermost.
  const Dim &outer_extent(size_t loop) const { return loops_.extents[outer_loops() - 1 - loop]; }

  bool keeps_loads() const {
    const Graph &kernel = *fusion_.kernel;
    const auto is_large = [&](Value input) {
      return nominal(element_count(kernel[input].shape)) > nominal(rows_);
    };
    return kernel.nodes_of(Op::reduce).size() > 1 && tiling_.is_unrolled &&
           always_at_most(length_ * tiling_.vector *
                              std::ranges::count_if(kernel.nodes_of(Op::input), is_large),
                          2 * most_kept * tiling_.lanes);
  }

  // Leaves two loops over rows or more, of which the innermost is as long as it can be.
  void arrange_loops() {
    const int fastest = fastest_axis(address_, operand_.shape).value_or(last_);
    tiling_.is_across = fastest != last_ && stride_along(address_, operand_.shape, last_) > 0;
    std::vector<Dim> dense;
    if (tiling_.is_across) {
      std::vector<int> order(loops_.extents.size());
      std::iota(order.begin(), order.end(), 0);
      std::rotate(order.begin() + fastest, order.begin() + fastest + 1, order.begin() + last_);
      loops_ = reordered(loops_, order);
      Indices first = axes_of(operand_.shape);
      first.back() = 0;
      dense = {address_.substitute(first)};
    }
    loops_ = all_merged(*fusion_.kernel, loops_, outer_loops(), dense);
    // A block is a tile of the first two, which two short loops would leave with a few threads.
    if (const size_t count = outer_loops();
        tiling_.is_across && count > 2 &&
        always_at_most(outer_extent(0) * outer_extent(1), block_threads / 2) &&
        !always_at_most(outer_extent(2), outer_extent(1))) {
      std::vector<int> order(loops_.extents.size());
      std::iota(order.begin(), order.end(), 0);
      std::swap(order[count - 2], order[count - 3]);
      loops_ = reordered(loops_, order);
    }
    while (outer_loops() < 2) {
      loops_.extents.insert(loops_.extents.begin(), 1);
      const Indices axes = axes_of(loops_.extents);
      loops_.indices = substitute(loops_.indices, {axes.begin() + 1, axes.end()});
    }
  }

  // Over whole tiles. A thread past the last row repeats it, and so takes part in every exchange.
  Loops operand_loops() const {
    const Loops untiled = untiled_operand_loops();
    Shape extents = untiled.extents;
    const std::array<int, 2> vectors = {tiling_.vector, 1};
    for (const size_t loop : {0, 1}) {
      const int whole = tiling_.tile[loop] * vectors[loop];
      extents[outer_loops() - 1 - loop] = ceil_divide(outer_extent(loop), whole) * whole;
    }
    Indices axes = axes_of(extents);
    for (const size_t loop : {0, 1}) {
      const int vector = vectors[loop];
      Dim &index = axes[outer_loops() - 1 - loop];
      index =
          min(index / vector, max(outer_extent(loop) / vector - 1, 0)) * vector + index % vector;
    }
    return {extents, substitute(untiled.indices, axes)};
  }

  // The longest vector, up to `limit`, that the operand is read in along one of `loops`.
  int vector_along(const Loops &loops, size_t loop, int limit) const {
    Indices starts = axes_of(loops.extents);
    const Dim address = address_.substitute(loops.indices);
    int vector = vector_length(loops.extents[loop], limit);
    for (; vector > 1; vector /= 2) {
      starts[loop] = Dim::axis(static_cast<int>(loop), loops.extents[loop] / vector) * vector;
      if (always_divides(vector, address.substitute(starts))) {
        break;
      }
    }
    return vector;
  }

  // Few enough that each has some work, and the most that leave few of them idle.
  int lanes_of_short_row() const {
    const int pieces = at_most(length_ / tiling_.run, Range::unbounded);
    const int share = tiling_.run == 1 ? 4 : tiling_.run == 2 ? 8 : 16;
    int lanes =
        std::min(power_of_two_from((pieces * tiling_.run + share - 1) / share), warp_threads);
    const auto slots = [&](int count) { return (pieces + count - 1) / count * count; };
    if (lanes * tiling_.run > 32 && slots(lanes / 2) < slots(lanes)) {
      lanes /= 2;
    }
    return fusion_.parameter("lanes", lanes, {1, 2, 4, 8, 16, 32});
  }

  // For so many rows of that length. Blocks start at a limited rate, so each needs work enough.
  int threads_of_a_block(double rows, double length) const {
    int threads = block_threads;
    while (threads < most_row_threads && tiling_.lanes <= warp_threads &&
           length * threads < 4096.0 * tiling_.lanes &&
           rows * tiling_.lanes >= 32.0 * threads * fusion_.machine->cores) {
      threads *= 2;
    }
    return threads;
  }

  void share_rows() {
    const bool is_users = is_user_layer(fusion_.anchor.value().op);
    // A user's fold may be over any extent.
    tiling_.run = is_users ? 1
                           : vector_along({operand_.shape, axes_of(operand_.shape)}, last_,
                                          at_most(length_, 1024) > 32 ? 8 : 4);
    // With few rows, time goes to waiting, and threads should be many. Else it goes to barriers.
    const bool is_busy = rows_.range().min > 512;
    const int share = fusion_.parameter("share", {is_busy ? 32 : 8, 8, 16, 32, 64});
    tiling_.lanes = warp_threads * at_most(ceil_divide(length_, share * warp_threads),
                                           most_row_threads / warp_threads);
    const bool is_short = length_.constant() && always_at_most(length_, 256);
    if (tiling_.has_tile && is_short && nominal(rows_) > 512) {
      tiling_.lanes = lanes_of_short_row();
    }
    tiling_.is_unrolled =
        !is_users && length_.constant() && always_at_most(length_, most_kept * tiling_.lanes);
    if (tiling_.has_tile && (tiling_.is_unrolled || !keeps_row_) &&
        (is_busy || tiling_.lanes < warp_threads)) {
      const int threads = threads_of_a_block(nominal(rows_), nominal(length_));
      const int rows = std::max(threads / tiling_.lanes, 1);
      // A warp that holds several rows must be whole.
      tiling_.tile[0] = std::min(rows, power_of_two_from(at_most(outer_extent(0), rows)));
      tiling_.tile[1] = std::min(rows / tiling_.tile[0], deepest_block);
    }
    if (is_busy && tiling_.is_unrolled && keeps_row_ && tiling_.lanes >= warp_threads) {
      tiling_.registers = registers();
    }
  }

  // Left to itself, the compiler spreads a thread's loads out, or else takes so many registers that
  // few blocks fit. A thread needs room for its part of each row, with those loads in flight
  // together, and may have more if all the rows still run at once.
  int registers() const {
    const int64_t elements = std::ssize(fusion_.operands) * length_.range().max / tiling_.lanes;
    const int64_t needed = 32 + elements * bytes_of(fusion_.anchor.value().type) / 2;
    const int rows = tiling_.tile[0] * tiling_.tile[1];
    const int64_t blocks = rows_.range().min / rows / fusion_.machine->cores + 1;
    const int64_t unused = multiprocessor_registers / (tiling_.lanes * rows * blocks);
    return static_cast<int>(std::clamp<int64_t>(std::max(needed, unused), 64, 255));
  }

  void share_columns() {
    constexpr int most_lanes = 64;
    const int length = at_most(length_, 4096);
    const double plenty = 1024.0 * fusion_.machine->cores;
    int vector = vector_along(untiled_operand_loops(), outer_loops() - 1,
                              vector_bytes / std::max(bytes_of(operand_.type), 2));
    int lanes = 1;
    const auto is_idle = [&] { return nominal(rows_) / vector * lanes < plenty; };
    const auto is_full = [&] {
      return (length + lanes - 1) / lanes * (keeps_row_ ? vector : 1) > most_kept;
    };
    // A row that stays in one thread needs no exchange.
    while (keeps_row_ && vector > 2 && length <= most_kept / 2 && is_full()) {
      vector /= 2;
    }
    while (lanes < most_lanes && (is_full() || (is_idle() && length >= 8 * lanes))) {
      lanes *= 2;
    }
    while (vector > 2 && (is_idle() || (keeps_row_ && is_full()))) {
      vector /= 2;
    }
    tiling_.vector = std::min(vector, fusion_.parameter("vector", vector, {1, 2, 4, 8}));
    const int even_share = (length + lanes - 1) / lanes;
    const int share = fusion_.parameter("share", even_share, {8, 16, 32, 64});
    tiling_.lanes = share == even_share
                        ? lanes
                        : std::min(power_of_two_from((length + share - 1) / share), most_lanes);
    tiling_.is_unrolled = length_.constant() &&
                          always_at_most(length_ * tiling_.vector, 2 * most_kept * tiling_.lanes);

    // A block reads at least 64 bytes of each line.
    const int narrowest = std::max(32 / tiling_.vector, 8);
    const int widest = std::max(2 * block_threads / tiling_.lanes, std::min(narrowest, 16));
    tiling_.tile[0] = even_tile(outer_extent(0) / tiling_.vector, widest);
    const int threads =
        threads_of_a_block(nominal(rows_) / tiling_.vector, length * tiling_.vector);
    tiling_.tile[1] = at_most(
        outer_extent(1), std::clamp(threads / (tiling_.tile[0] * tiling_.lanes), 1, deepest_block));
  }

  Loops untiled_operand_loops() const {
    Loops loops = loops_;
    if (!keeps_row_) {
      loops.extents.push_back(length_);
      loops.indices.push_back(axes_of(loops.extents).back());
    }
    return loops;
  }

  const Fusion &fusion_;
  const Operand &operand_;
  Dim length_;
  int last_;
  Dim rows_;
  Dim address_;
  bool keeps_row_;
  Loops loops_;
  RowTiling tiling_;
};

Answer choose(const Fusion &fusion) {
  const bool is_row_op = fusion.anchor && class_of(fusion.anchor->op) == OpClass::row;
  if (fusion.has(Op::scan) ||
      !(is_row_op || fusion.has(Op::reduce) || fusion.has(Op::user_reduce))) {
    return not_for(fusion);
  }
  return Chooser(fusion).choose();
}

// In float32, a thread sums each element of a shallow product alone, in a loop that is unrolled.
bool fits_in_rows(const Graph &graph, const FusedGroup &producer, const FusedGroup &consumer,
                  const Machine &machine) {
  if (machine.target.precision != Precision::f32 || producer.outputs.size() > 1 ||
      !consumer.displaced.contains(producer.outputs[0])) {
    return false;
  }
  const Node &product = graph[producer.anchor.value()];
  const Node &rows = graph[consumer.anchor.value()];
  constexpr int64_t deepest = 256;
  return product.op == Op::matmul && product.type == ElementType::f32 &&
         class_of(rows.op) == OpClass::row && !is_user_layer(rows.op) && rows.op != Op::scan &&
         !product.attributes.contains("schedule") && !rows.attributes.contains("schedule") &&
         static_extents(graph[product.operands[0]].shape) && static_extents(rows.shape) &&
         static_extents(product.shape) &&
         always_at_most(graph[product.operands[0]].shape.back(), deepest);
}

// Whether two reductions have the same rows, and walk through memory in the same direction.
bool share_rows(const Graph &graph, const FusedGroup &first, const FusedGroup &second,
                const Machine & /*machine*/) {
  const Node &one = graph[first.anchor.value()];
  const Node &other = graph[second.anchor.value()];
  return one.op == Op::reduce && other.op == Op::reduce &&
         graph[one.operands[0]].shape == graph[other.operands[0]].shape &&
         rows_of(graph, one).across == rows_of(graph, other).across;
}

}  // namespace

const KernelFamily reduction_family = {.name = "reduction",
                                       .choose = choose,
                                       .lower = lower_rows,
                                       .prepare = gather_rows,
                                       .inlines_anchor = fits_in_rows,
                                       .shares_loops = share_rows};

}  // namespace frit::cuda
