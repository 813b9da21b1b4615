#include <cfloat>
#include <cmath>

#include "generators/arithmetic.h"
#include "generators/contraction.h"
#include "generators/softmax_steps.h"
#include "generators/strict.h"

namespace frit {

// What a CPU runs in place of online softmax, since its caches hold whole rows of scores. A strip
// of queries gets all its scores, and then meets the values a block of keys at a time. A block that
// is hidden from the whole strip is not read.
//
// Inner Funcs are over (query of the strip, key of the block or d, block, strip, _). They come in
// two variants, and a role starts with the name of its own. "strip_" is for vectors of queries,
// which meet single elements of the keys and values. "single_" is decode attention: it has strips
// of one query, and is for vectors along the depth.
//
// Split-KV deals a single query's blocks of keys out to several parts. Each is then a strip of its
// own, and the parts' sums are brought to one peak at the end.
class StripAttention : public Halide::Generator<StripAttention> {
 public:
  GeneratorParam<int> strip{"strip", 0};          // 0 leaves the strip variant out
  GeneratorParam<int> few{"few", 0};              // the most queries that take the single variant
  GeneratorParam<int> key_parts{"key_parts", 1};  // of the single variant
  // If not 0, so many neighbouring heads read the same keys and values, and run one after another.
  GeneratorParam<int> grouped_heads{"grouped_heads", 0};
  GeneratorParam<int> heads{"heads", 1};
  GeneratorParam<int> key_block{"key_block", 64};
  GeneratorParam<int> key_tile{"key_tile", 1};        // keys whose products are made together
  GeneratorParam<int> lanes{"lanes", 1};              // divides `key_block`
  GeneratorParam<int> depth_lanes{"depth_lanes", 1};  // a power of two that divides `depth`
  GeneratorParam<double> scale{"scale", 1};
  GeneratorParam<bool> causal{"causal", false};
  // What the mask varies with: "nothing", "keys" or "queries".
  GeneratorParam<std::string> mask_varies{"mask_varies", "queries"};
  GeneratorParam<std::string> masked_rows{"masked_rows", "nan"};
  GeneratorParam<std::string> score_function{"score", ""};
  Input<Func> q{"q"};
  Input<Func> k{"k"};
  Input<Func> v{"v"};
  Input<Func> mask{"mask"};  // mask(key, query, _)
  Input<int> query_count{"query_count"};
  Input<int> key_count{"key_count"};
  Input<Func> bounds{"bounds"};  // not read, since the mask itself shows what it hides
  Input<int> depth{"depth"};
  Input<int> width{"width"};
  Output<Func> result{"result"};

  void generate() {
    const Var query("query");
    const auto attended = [&](const Variant &variant) -> Expr {
      return attend(variant)(query % variant.queries, d_, query / variant.queries, _);
    };
    const Variant single{"single_", 1, key_parts};
    const Variant strips{"strip_", strip};
    if (strip == 0 || few == 0) {
      result(d_, query, _) = attended(strip == 0 ? single : strips);
    } else {
      result(d_, query, _) = select(query_count <= few, attended(single), attended(strips));
    }
  }

 private:
  struct Variant {
    std::string name;
    int queries;
    int parts = 1;

    Func func(const std::string &role) const { return Func(name + role); }
  };

  std::vector<Var> batched(std::vector<Var> inner) const {
    return over(std::move(inner), q.dimensions() - 2);
  }

  SoftmaxSteps softmax() const { return {masked_rows.value(), score_function.value()}; }

  Expr first_query(const Variant &variant) const {
    return strip_ / variant.parts * variant.queries;
  }

  // The parts take turns, so that they share a cache that is partly filled.
  Expr first_key(const Variant &variant, const Expr &block) const {
    return (block * variant.parts + strip_ % variant.parts) * key_block;
  }

  // Where the keys that a strip may see end.
  Expr end_of_keys(const Variant &variant) const {
    return causal ? Halide::min(key_count, first_query(variant) + variant.queries)
                  : Expr(key_count);
  }

  Expr mask_at(const Expr &key, const Expr &query) const {
    return mask(within(key, key_count), within(query, query_count), _);
  }

  // Whether `test` ever holds, over its reduction domain and a vector of `key_`. A Func of `axes`.
  Func any_key(const Variant &variant, const std::vector<Var> &axes, const Expr &test) const {
    std::vector<Var> spread = axes;
    spread.insert(spread.begin(), key_);
    Func found = variant.func("found");
    found(batched(spread)) = 0;
    found(batched(spread)) = found(batched(spread)) | Halide::cast<int>(test);

    const RDom lane(0, lanes);
    const std::vector<Var> all = batched(axes);
    std::vector<Expr> site(all.begin(), all.end());
    site.insert(site.begin(), lane);
    Func any = variant.func("any");
    any(all) = 0;
    any(all) = any(all) | found(site);
    return any;
  }

  // is_seen(block, strip, _). Besides -inf, a mask near the lowest float hides a key, but only from
  // a query that has a key with an ordinary one.
  Func seen_blocks(const Variant &variant) const {
    Func is_seen = variant.func("is_seen");
    if (mask_varies.value() == "nothing") {
      is_seen(batched({block_, strip_})) = Halide::Internal::const_true();
      return is_seen;
    }
    const RDom step(0, key_block / lanes.value(), 0,
                    mask_varies.value() == "keys" ? 1 : variant.queries);
    const Expr first = first_query(variant);
    Expr hidden = -HUGE_VALF;
    if (!causal) {
      const RDom run(0, (key_count + lanes.value() - 1) / lanes);
      const Expr is_ordinary = strict::less(-1e30F, mask_at(run * lanes + key_, first + query_));
      const Func has_ordinary = any_key(variant, {query_, strip_}, is_ordinary);
      hidden = select(has_ordinary(step.y, strip_, _) != 0, -FLT_MAX / 2, hidden);
    }
    const Expr bias = mask_at(first_key(variant, block_) + step.x * lanes + key_, first + step.y);
    is_seen(block_, strip_, _) =
        any_key(variant, {block_, strip_}, !strict::at_most(bias, hidden))(block_, strip_, _) != 0;
    return is_seen;
  }

  // Its fourth axis is the part.
  Func staged(const Variant &variant, const std::string &role, const Func &rows) const {
    Func block = variant.func(role);
    block(d_, key_, block_, strip_, _) =
        rows(d_, within(first_key(variant, block_) + key_, key_count), _);
    return block;
  }

  // Only the first head of a group would wait for memory, and the others leave it idle. So each
  // fetches its share of what the next group reads: the same part, or after the last, the next.
  Expr read(const Variant &variant, const Func &block, const Func &rows, const Expr &d,
            const Expr &key) const {
    Expr element = block(d, key, block_, strip_ % variant.parts, _);
    if (grouped_heads == 0) {
      return element;
    }
    const Expr next = Var::implicit(0) + grouped_heads;
    const Expr share = (next % grouped_heads * key_block + key) / grouped_heads;
    const Expr row = first_key(variant, block_) + next / heads * key_block + share;
    std::vector<Expr> site = {d, within(row, key_count), next % heads};
    for (int axis = 1; axis < rows.dimensions() - 2; ++axis) {
      site.emplace_back(Var::implicit(axis));
    }
    return Halide::Internal::Call::make(element.type(), intrinsic::fetching, {element, rows(site)},
                                        Halide::Internal::Call::PureExtern);
  }

  Expr dot_across_queries(const Variant &variant, const Func &queries, const Func &keys) const {
    const RDom step(0, depth);
    Func dot = variant.func("dot");
    const std::vector<Var> axes = batched({query_, key_, block_, strip_});
    dot(axes) = 0.0F;
    dot(axes) =
        multiply_add(dot(axes), queries(query_, step, strip_, _), keys(step, key_, block_, 0, _));
    return dot(axes);
  }

  // Each key has `depth_lanes` partial sums side by side. Adding neighbours halves them for many
  // keys at once, which costs far less than a fold across the lanes of each.
  Expr dot_along_depth(const Variant &variant, const Func &queries, const Func &keys) const {
    const RDom step(0, depth / depth_lanes);
    const Expr d = step * depth_lanes + key_ % depth_lanes;
    const std::vector<Var> axes = batched({key_, block_, strip_});
    Func sums = variant.func("dot");
    sums(axes) = 0.0F;
    sums(axes) = multiply_add(sums(axes), queries(0, d, strip_, _),
                              read(variant, keys, k, d, key_ / depth_lanes));
    for (int count = depth_lanes; count > 1; count /= 2) {
      Func halved = variant.func("halved");
      halved(axes) = sums(2 * key_, block_, strip_, _) + sums(2 * key_ + 1, block_, strip_, _);
      sums = halved;
    }
    return sums(axes);
  }

  // A mask that varies with the query has to be transposed for a strip, unless its block is all 0.
  Expr bias_of(const Variant &variant, const Expr &key, const Expr &query) const {
    if (mask_varies.value() != "queries" || variant.queries == 1) {
      return mask_at(key, query);
    }
    Func biases = variant.func("biases");
    biases(query_, key_, block_, strip_, _) = mask_at(key, query);
    const RDom step(0, key_block / lanes.value(), 0, variant.queries);
    const Expr bias =
        mask_at(first_key(variant, block_) + step.x * lanes + key_, first_query(variant) + step.y);
    const Func has_bias = any_key(variant, {block_, strip_}, !strict::equal(bias, 0.0F));
    return select(has_bias(block_, strip_, _) != 0, biases(query_, key_, block_, strip_, _), 0.0F);
  }

  Func scores_of(const Variant &variant, const Func &is_seen) const {
    const Expr query = first_query(variant) + query_;
    const Expr first = first_key(variant, block_);
    const Expr key = first + key_;
    Func queries = variant.func("queries");
    queries(query_, d_, strip_, _) = q(d_, within(query, query_count), _);
    const Func keys = staged(variant, "keys", k);
    const Expr dot = variant.queries == 1 ? dot_along_depth(variant, queries, keys)
                                          : dot_across_queries(variant, queries, keys);

    Expr score = strict::multiply(optimization_barrier(dot), static_cast<float>(scale.value()));
    score = softmax().score(score, bias_of(variant, key, query));
    // AVX2 packs and unpacks each mask that joins two conditions, so none may be joined.
    const Expr counts =
        causal ? key <= optimization_barrier(Halide::min(query, key_count - 1)) : key < key_count;
    score = frit::apply(Op::select, {counts, score, optimization_barrier(-HUGE_VALF)});
    // Halide leaves out a producer under a condition that is the same throughout its tile.
    const Expr is_needed = is_seen(block_, strip_, _) && first < end_of_keys(variant) &&
                           first + key_ / key_tile * key_tile < end_of_keys(variant);
    Func scores = variant.func("scores");
    scores(query_, key_, block_, strip_, _) = select(is_needed, score, -HUGE_VALF);
    return scores;
  }

  RDom blocks_of(const Variant &variant, const Func &is_seen) const {
    const int turn = key_block * variant.parts;
    RDom block(0, (key_count + turn - 1) / turn);
    block.where(first_key(variant, block) < end_of_keys(variant));
    block.where(is_seen(block, strip_, _));
    return block;
  }

  // Never -inf, so that a masked score's weight is 0 even when all are masked. A NaN is passed over
  // here, and comes through its own weight.
  Func peak_of(const Variant &variant, const Func &scores, const RDom &block) const {
    Func peaks = variant.func("peaks");
    peaks(batched({query_, key_, strip_})) = -FLT_MAX;
    peaks(query_, key_, strip_, _) =
        strict::greater(scores(query_, key_, block, strip_, _), peaks(query_, key_, strip_, _));

    const RDom key(0, key_block);
    Func peak = variant.func("peak");
    peak(batched({query_, strip_})) = -FLT_MAX;
    peak(query_, strip_, _) =
        strict::greater(peaks(query_, key, strip_, _), peak(query_, strip_, _));
    return peak;
  }

  // The sum of a few weights of a block, over a domain of such runs. One query has no vector to sum
  // across, and a single chain of additions would take as long as its products.
  Expr run_of(const Func &weights) const {
    const RDom run(0, lanes);
    Expr sum = weights(query_, run, block_, strip_, _);
    for (int key = lanes; key < key_block; key += lanes) {
      sum = strict::add(sum, weights(query_, run + key, block_, strip_, _));
    }
    return sum;
  }

  // The weighted sum of the values and, so that one loop over the blocks makes both, the weights'.
  Func mixed_of(const Variant &variant, const Func &weights, const RDom &block) const {
    RDom key(0, key_block);
    key.where(first_key(variant, block_) + key < end_of_keys(variant));
    const Expr weight = weights(query_, key, block_, strip_, _);

    Func total = variant.func("block_total");
    const std::vector<Var> per_query = batched({query_, block_, strip_});
    total(per_query) = 0.0F;
    total(per_query) =
        strict::add(total(per_query), variant.queries == 1 ? run_of(weights) : weight);

    Func sum = variant.func("block_mixed");
    const std::vector<Var> per_element = batched({query_, d_, block_, strip_});
    sum(per_element) = 0.0F;
    sum(per_element) =
        multiply_add(sum(per_element), weight,
                     read(variant, staged(variant, "values", v), v, within(d_, width), key));

    Func mixed = variant.func("mixed");
    mixed(batched({query_, d_, strip_})) = Tuple(0.0F, 0.0F);
    const Tuple before = mixed(query_, d_, strip_, _);
    mixed(query_, d_, strip_, _) =
        Tuple(strict::add(before[0], optimization_barrier(sum(query_, d_, block, strip_, _))),
              strict::add(before[1], total(query_, block, strip_, _)));
    return mixed;
  }

  // The sums of each query from those of its parts, as `mixed_of` gives them.
  Func joined(const Variant &variant, const Func &mixed, const Func &peak) const {
    Func parts = variant.func("parts");
    const Tuple sums = mixed(0, d_, strip_, _);
    parts(d_, strip_, _) = Tuple(sums[0], sums[1], peak(0, strip_, _));
    const Var part("part");
    const auto of_part = [&](const Expr &d, const Expr &index) -> Tuple {
      return parts(d, strip_ * variant.parts + index, _);
    };
    Expr highest = of_part(0, 0)[2];
    for (int index = 1; index < variant.parts; ++index) {
      highest = strict::greater(of_part(0, index)[2], highest);
    }
    Func worth = variant.func("worth");
    worth(part, strip_, _) = softmax().weight(of_part(0, part)[2], highest);

    Expr sum = 0.0F;
    Expr total = 0.0F;
    for (int index = 0; index < variant.parts; ++index) {
      sum = strict::add(sum, strict::multiply(of_part(d_, index)[0], worth(index, strip_, _)));
      total = strict::add(total, strict::multiply(of_part(0, index)[1], worth(index, strip_, _)));
    }
    Func whole = variant.func("joined");
    whole(query_, d_, strip_, _) = Tuple(sum, total);
    return whole;
  }

  Func attend(const Variant &variant) const {
    const Func is_seen = seen_blocks(variant);
    const Func scores = scores_of(variant, is_seen);
    const Func peak = peak_of(variant, scores, blocks_of(variant, is_seen));
    Func weights = variant.func("weights");
    weights(query_, key_, block_, strip_, _) =
        softmax().weight(scores(query_, key_, block_, strip_, _), peak(query_, strip_, _));
    Func mixed = mixed_of(variant, weights, blocks_of(variant, is_seen));
    mixed = variant.parts > 1 ? joined(variant, mixed, peak) : mixed;

    Func share = variant.func("share");
    share(query_, strip_, _) = softmax().share(mixed(query_, 0, strip_, _)[1], key_count);
    Func attended = variant.func("attended");
    attended(query_, d_, strip_, _) =
        strict::multiply(mixed(query_, d_, strip_, _)[0], share(query_, strip_, _));
    return attended;
  }

  Var query_{"query_in_strip"};
  Var key_{"key"};
  Var d_{"d"};
  Var block_{"block"};
  Var strip_{"strip_index"};
};

}  // namespace frit

HALIDE_REGISTER_GENERATOR(frit::StripAttention, strip_attention)
