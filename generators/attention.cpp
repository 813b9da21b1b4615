#include <algorithm>
#include <cfloat>
#include <cmath>
#include <iterator>

#include "generators/arithmetic.h"
#include "generators/softmax_steps.h"
#include "generators/strict.h"
#include "ir/key_bounds.h"

namespace frit {

// Attention by blocks of keys. Each block has a softmax of its own, and the blocks are merged as
// they come, so a schedule needs room for only one block's scores of a few queries.
//
// The inner Funcs have the query innermost. A vector of queries then meets single elements of the
// keys and values, which may have any strides, and no fold runs across lanes.
class Attention : public Halide::Generator<Attention> {
 public:
  GeneratorParam<int> key_block{"key_block", 32};
  GeneratorParam<double> scale{"scale", 1};
  GeneratorParam<bool> causal{"causal", false};
  GeneratorParam<std::string> masked_rows{"masked_rows", "nan"};
  GeneratorParam<std::string> score_function{"score", ""};
  Input<Func> q{"q"};
  Input<Func> k{"k"};
  Input<Func> v{"v"};
  Input<Func> mask{"mask"};      // mask(key, query, _)
  Input<Func> bounds{"bounds"};  // bounds(KeyBound, strip, _)
  Input<int> query_count{"query_count"};
  Input<int> key_count{"key_count"};
  Input<int> depth{"depth"};
  Input<int> width{"width"};
  Output<Func> result{"result"};

  void generate() {
    queries_(query_, d_, _) = q(d_, within(query_, query_count), _);
    keys_(d_, key_, _) = k(d_, within(key_, key_count), _);
    values_(d_, key_, _) = v(d_, within(key_, key_count), _);
    define_scores();
    define_blocks();
    merge_blocks();

    Func share("share");
    share(query_, _) = softmax().share(total_(query_, _), key_count);
    Func attended("attended");
    attended(query_, d_, _) = strict::multiply(mixed_(query_, d_, _), share(query_, _));
    result(d_, query_, _) = attended(query_, d_, _);
  }

 private:
  std::vector<Var> batched(std::vector<Var> inner) const {
    return over(std::move(inner), q.dimensions() - 2);
  }

  SoftmaxSteps softmax() const { return {masked_rows.value(), score_function.value()}; }

  Expr block_length() const { return key_block.value(); }

  // Whether a key exists, which one at the end of the last block may not.
  Expr exists(const Expr &key) const { return key < key_count; }

  void define_scores() {
    const RDom step(0, depth);
    Func dot("dot");
    dot(batched({query_, key_})) = 0.0F;
    dot(query_, key_, _) =
        multiply_add(dot(query_, key_, _), queries_(query_, step, _), keys_(step, key_, _));

    const Expr scaled = strict::multiply(optimization_barrier(dot(query_, key_, _)),
                                         static_cast<float>(scale.value()));
    Func biases("biases");
    biases(key_, query_, _) = mask(key_, query_, _);
    const Expr bias = biases(within(key_, key_count), within(query_, query_count), _);
    const Expr is_seen = causal ? exists(key_) && key_ <= query_ : exists(key_);
    scores_(query_, key_, _) =
        frit::apply(Op::select, {is_seen, softmax().score(scaled, bias), -HUGE_VALF});
  }

  void define_blocks() {
    const RDom step(0, block_length());
    const Expr first = block_ * block_length();

    // Never -inf, so that a masked score's weight is 0 even when all are masked. A NaN is passed
    // over here, and comes through its own weight.
    peak_(batched({query_, block_})) = -FLT_MAX;
    peak_(query_, block_, _) =
        strict::greater(scores_(query_, first + step, _), peak_(query_, block_, _));

    Func weights("weights");
    weights(query_, key_, block_, _) =
        softmax().weight(scores_(query_, first + key_, _), peak_(query_, block_, _));

    block_total_(batched({query_, block_})) = 0.0F;
    block_total_(query_, block_, _) =
        strict::add(block_total_(query_, block_, _), weights(query_, step, block_, _));

    const Expr value = select(exists(first + step), values_(d_, first + step, _), 0.0F);
    block_mixed_(batched({query_, d_, block_})) = 0.0F;
    block_mixed_(query_, d_, block_, _) =
        multiply_add(block_mixed_(query_, d_, block_, _), weights(query_, step, block_, _), value);
  }

  void merge_blocks() {
    Func key_bounds("key_bounds");
    key_bounds(d_, query_, _) =
        bounds(d_, within(query_, query_count) / static_cast<int>(bounded_queries), _);
    RDom block(0, (key_count + block_length() - 1) / block_length());
    std::vector<Expr> seen = {static_cast<int>(KeyBound::seen), query_};
    std::ranges::copy(batched({}), std::back_inserter(seen));
    block.where(block * block_length() < key_bounds(seen));
    Func merged("merged");
    merged(batched({query_, d_})) = Tuple(-FLT_MAX, 0.0F, 0.0F);
    const Tuple old = merged(query_, d_, _);
    const Expr peak = strict::greater(peak_(query_, block, _), old[0]);
    const auto blend = [&](const Expr &before, const Expr &added) {
      return strict::add(strict::multiply(before, softmax().weight(old[0], peak)),
                         strict::multiply(added, softmax().weight(peak_(query_, block, _), peak)));
    };
    merged(query_, d_, _) =
        Tuple(peak, blend(old[1], block_total_(query_, block, _)),
              blend(old[2], optimization_barrier(block_mixed_(query_, d_, block, _))));
    total_(query_, _) = merged(query_, 0, _)[1];
    mixed_(query_, d_, _) = merged(query_, d_, _)[2];
  }

  Var query_{"query"};
  Var key_{"key"};
  Var d_{"d"};
  Var block_{"block"};
  Func queries_{"queries"};
  Func keys_{"keys"};
  Func values_{"values"};
  Func scores_{"scores"};
  Func peak_{"peak"};
  Func block_total_{"block_total"};
  Func block_mixed_{"block_mixed"};
  Func total_{"total"};
  Func mixed_{"mixed"};
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::Attention, attention)
