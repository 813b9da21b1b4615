#include "generators/arithmetic.h"

namespace frit {

// `data` has one axis more than the result, innermost, which `indices` choose along.
class Gather : public Halide::Generator<Gather> {
 public:
  Input<Func> data{"data"};
  Input<Func> indices{"indices"};
  Input<int> extent{"extent"};
  Input<bool> is_empty{"is_empty"};
  Output<Func> result{"result"};

  void generate() {
    const Expr index = select(is_empty, 0, indices(_));
    result(_) = data(checked_index(index, select(is_empty, 1, extent)), _);
  }
};

// Updates a result that holds the data already.
class Scatter : public Halide::Generator<Scatter> {
 public:
  GeneratorParam<int> axis{"axis", 0};
  GeneratorParam<std::string> combine{"combine", "replace"};
  GeneratorParam<std::string> type{"type", "f32"};  // of the updates, which come as they are stored
  // If not 0, the updates are gone through this many times, each for a share of the places.
  GeneratorParam<int> owners{"owners", 0};
  // If so, each run of equal indices is gone through from its start, apart from the others.
  GeneratorParam<bool> in_runs{"in_runs", false};
  Input<Func> indices{"indices"};
  Input<Func> updates{"updates"};
  Input<int> extent{"extent"};
  Input<int> count{"count"};
  Output<Func> result{"result"};

  void generate() {
    const std::vector<Var> axes = over({}, updates.dimensions());
    result(axes) = Halide::undef(updates.type());

    if (in_runs) {
      apply_runs(axes);
      return;
    }
    std::vector<Expr> from(axes.begin(), axes.end());
    const RDom in_turn(0, count);
    from[axis] = owners == 0 ? in_turn.x : owned_step(from);
    std::vector<Expr> to = from;
    const Expr index = indices(from);
    to[axis] = checked_index(index, extent);
    // A bad index is clamped, and must not spoil that place of a cache.
    const Expr is_valid = to[axis] == index || to[axis] - extent == index;
    if (const auto op = op_named(combine.value())) {
      result(to) = select(is_valid, frit::apply(*op, {result(to), updates(from)}), result(to));
    } else {
      RDom(in_turn).where(is_valid);
      result(to) = updates(from);
    }
  }

 private:
  // A run is combined by itself ("run"), so that its place is written, and rounded, once.
  void apply_runs(const std::vector<Var> &axes) {
    const auto at = [&](const Expr &position) {
      std::vector<Expr> place(axes.begin(), axes.end());
      place[axis] = position;
      return place;
    };
    const auto starts_run = [&](const Expr &position) {
      return position == 0 || indices(at(Halide::max(position - 1, 0))) != indices(at(position));
    };
    const auto op = op_named(combine.value());
    const ElementType element = element_type_named(type.value()).value();
    const auto widened = [&](const Expr &bits) { return op ? from_memory(bits, element) : bits; };

    const Expr first = axes[axis];
    RDom step(1, count - 1);
    const std::vector<Expr> next = at(Halide::min(first + step, count - 1));
    const Expr is_in_run =
        starts_run(first) && step < count - first && indices(next) == indices(axes);
    step.where(Halide::Internal::Call::make(Halide::Bool(), intrinsic::goes_on, {is_in_run},
                                            Halide::Internal::Call::PureExtern));
    Func run("run");
    run(axes) = widened(updates(axes));
    run(axes) = op ? frit::apply(*op, {run(axes), widened(updates(next))}) : updates(next);

    RDom start(0, count);
    const Expr index = indices(at(start));
    const Expr target = checked_index(index, extent);
    start.where(target == index && starts_run(start));
    const Expr total = run(at(start));
    result(at(target)) =
        op ? to_memory(frit::apply(*op, {widened(result(at(target))), total}), element) : total;
  }

  // "owned" has a bit for each update, which says whether it is the owner's. Most words have none.
  // The indices must not vary along the innermost axis.
  Expr owned_step(std::vector<Expr> place) {
    constexpr int bits = 32;
    const Expr words = Halide::min(chunk_words, (count + bits - 1) / bits);
    RDom step(0, bits, 0, words, 0, (count + bits * chunk_words - 1) / (bits * chunk_words), 0,
              owners.value());
    const Var word("word");
    const Var chunk("chunk");
    const Var owner("owner");
    std::vector<Var> axes = {word, chunk, owner};
    std::vector<Expr> at = {step.y, step.z, step.w};
    for (int other = 1; other < std::ssize(place); ++other) {
      if (other != axis) {
        place[other] = axes.emplace_back();
        at.emplace_back(over({}, updates.dimensions())[other]);
      }
    }
    const Var position("position");
    const Expr update = (chunk * chunk_words + word) * bits + position;
    place[0] = 0;
    place[axis] = min(update, count - 1);
    const Expr index = Halide::cast<int>(indices(place));
    Func is_own("is_own");
    std::vector<Expr> with_bit(axes.begin(), axes.end());
    with_bit.insert(with_bit.begin(), position);
    is_own(with_bit) =
        update < count && select(index < 0, index + extent, index) % owners.value() == owner;
    const RDom bit(0, bits);
    with_bit[0] = bit;
    Func owned("owned");
    owned(axes) = Halide::cast<uint32_t>(0);
    owned(axes) = owned(axes) | Halide::cast<uint32_t>(is_own(with_bit))
                                    << Halide::cast<uint32_t>(bit);

    step.where(owned(at) != 0);
    step.where((owned(at) >> Halide::cast<uint32_t>(step.x) & 1) != 0);
    return min((step.z * chunk_words + step.y) * bits + step.x, count - 1);
  }

  static constexpr int chunk_words = 256;
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Gather, gather)
HALIDE_REGISTER_GENERATOR(frit::Scatter, scatter)
