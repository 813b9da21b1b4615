#include "schedules/cuda/elementwise/choose.h"

#include <fmt/core.h>

#include "kernel/element_loops.h"
#include "schedules/any/element_order.h"
#include "schedules/cuda/threads.h"
#include "schedules/machines.h"

namespace frit::cuda {
namespace {

class Chooser {
 public:
  explicit Chooser(const Fusion &fusion)
      : fusion_(fusion),
        kernel_(*fusion.kernel),
        loops_(fusion.loops),
        large_(large_addresses(kernel_)),
        elements_(nominal(element_count(fusion.extents))),
        widest_(vector_bytes / std::max(bytes_of(kernel_[kernel_.outputs[0].value].type), 2)) {
    // A thread's part of a large input, such as a gather's indices, should be one sector at most.
    for (const Value input : kernel_.nodes_of(Op::input)) {
      if (nominal(element_count(kernel_[input].shape)) >= elements_) {
        widest_ = std::min(widest_, 2 * vector_bytes / bytes_of(kernel_[input].type));
      }
    }
  }

  Choice choose() {
    if (loops_.extents.empty() || elements_ == 0) {
      return choice("one element");
    }
    if (!fusion_.is_users) {
      loops_ = in_result_order(kernel_, loops_);
      lengthen_vectors();
    }
    // A single loop starts on a vector's boundary, and only its last thread has less than one.
    const bool is_flat = loops_.extents.size() == 1 && !fusion_.is_users &&
                         !fusion_.is_multi_tensor && elements_ >= 1024;
    tiling_.vector = is_flat ? widest_ : vector_length(loops_.extents.back(), widest_);
    const double plenty = 2048.0 * fusion_.machine->cores;  // of threads, to fill the card
    if (const auto axis = transposed_loop(kernel_, loops_);
        axis && elements_ >= plenty / 8 && !fusion_.is_users) {
      return in_tiles(*axis);
    }
    // Memory stays busy only if each thread has 16 bytes on their way, and short blocks start
    // slowly.
    if (fusion_.is_multi_tensor ? tiling_.vector == 1
                                : (tiling_.vector == 1 || 4 * tiling_.vector <= widest_) &&
                                      elements_ >= 2 * plenty * tiling_.vector && join_rows()) {
      tiling_.vector = 1;
      tiling_.steps = widest_;
      return choice(fmt::format("{} strided elements a thread", widest_));
    }
    if (elements_ >= 2 * plenty * tiling_.vector && tiling_.vector > 1 && !fusion_.is_users &&
        upsamples()) {
      tiling_.rows =
          vector_length(loops_.extents.rbegin()[1], fusion_.parameter("rows", {8, 1, 2, 4}));
      if (tiling_.rows > 1) {
        return choice(fmt::format("{} rows of {} elements a thread", tiling_.rows, tiling_.vector));
      }
    }
    // Short blocks spend much of their life on starting. No guard may keep their loads apart.
    if (elements_ >= plenty * tiling_.vector && !fusion_.is_multi_tensor && tiling_.vector > 1) {
      tiling_.threads = fusion_.parameter("threads", {256, 128, 512});
    }
    if (elements_ >= 4 * plenty * tiling_.vector && !fusion_.is_multi_tensor &&
        tiling_.vector > 1 && static_extents(loops_.extents) &&
        always_divides(tiling_.vector, loops_.extents.back())) {
      const int steps = fusion_.parameter("steps", large_.size() <= 2 ? 2 : 1, {1, 2, 4});
      const Dim vectors = element_count(loops_.extents) / tiling_.vector;
      tiling_.steps = vector_length(vectors, steps);
    }
    return choice(fmt::format("{} by {} elements a thread", tiling_.steps, tiling_.vector));
  }

 private:
  Choice choice(std::string variant) const {
    return {std::move(variant), roofline(fusion_, 0.9), tiling_, loops_};
  }

  // Whether a smaller tensor is read at a quotient of the second loop.
  bool upsamples() const {
    const int loop = static_cast<int>(loops_.extents.size()) - 2;
    bool divides = false;
    for (const Dim &address : substitute(index_expressions(kernel_, 1.0 / 64), loops_.indices)) {
      address.for_each_atom([&](const Atom &atom) {
        divides |= loop >= 0 && atom.kind == Atom::Kind::quotient && atom.left.uses_axis(loop) &&
                   always_at_most(atom.right, 16);
      });
    }
    return divides;
  }

  // Whole vectors of the large tensors are worth a division for each element of a small one, and
  // whole vectors of the result are worth gathering a very short row.
  void lengthen_vectors() {
    for (Loops longer = loops_; longer.extents.size() > 1;) {
      const Dim row = longer.extents.back();
      const bool is_short = always_at_most(row, widest_ - 1);
      const auto next =
          always_divides(widest_, row) || nominal(row) >= 4 * widest_ * tiling_.threads
              ? std::nullopt
              : merged(kernel_, longer, longer.extents.size() - 2,
                       is_short ? std::vector<Dim>() : large_);
      if (!next) {
        return;
      }
      longer = *next;
      if (vector_length(longer.extents.back(), widest_) >
          vector_length(loops_.extents.back(), widest_)) {
        loops_ = longer;
      }
    }
  }

  // Makes the innermost loop long enough for a few blocks, at the price of divisions, if it can.
  bool join_rows() {
    Loops longer = loops_;
    while (nominal(longer.extents.back()) < 4 * widest_ * tiling_.threads) {
      const size_t count = longer.extents.size();
      const auto next =
          count < 2 || fusion_.is_users ? std::nullopt : merged(kernel_, longer, count - 2, {});
      if (!next) {
        return false;
      }
      longer = *next;
    }
    loops_ = longer;
    return true;
  }

  Choice in_tiles(int axis) {
    loops_ = beside_innermost(loops_, axis);
    const Dim &row = loops_.extents.back();
    const Dim &column = loops_.extents.rbegin()[1];
    tiling_.read_vector = vector_length(column, widest_);

    // Without long vectors a thread has fewer bytes on their way, and more threads make up for it.
    const bool is_narrow = std::min(tiling_.vector, tiling_.read_vector) * 4 <= widest_;
    tiling_.threads = fusion_.parameter("threads", is_narrow ? 512 : 128, {128, 256, 512});
    const int side = fusion_.parameter("side", {64, 32, 128});
    // Among many tiles a ragged one costs little, and a whole side needs no division.
    const auto fit = [side](const Dim &extent, int vector, int limit) {
      return limit == side && nominal(extent) >= 8 * side
                 ? side
                 : even_tile(extent / vector, std::max(limit / vector, 1)) * vector;
    };
    // Where one side is short, the other makes up for it.
    const int area = std::min(side * side, 8192);
    const int narrow = fit(column, tiling_.read_vector, side);
    const int width = fit(row, tiling_.vector, std::max(area / narrow, side));
    tiling_.tile = {width, fit(column, tiling_.read_vector, area / width)};
    return choice(fmt::format("tiles of {}×{} in shared memory", tiling_.tile[1], width));
  }

  const Fusion &fusion_;
  const Graph &kernel_;
  Loops loops_;
  std::vector<Dim> large_;
  double elements_;
  int widest_;
  ElementTiling tiling_;
};

Answer choose(const Fusion &fusion) {
  if (fusion.anchor) {
    return not_for(fusion);
  }
  return Chooser(fusion).choose();
}

}  // namespace

const KernelFamily elementwise_family = {.name = "elementwise", .choose = choose};

}  // namespace frit::cuda
