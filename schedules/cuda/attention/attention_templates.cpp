#include <algorithm>
#include <bit>
#include <ranges>

#include "ir/error.h"
#include "ir/index_map.h"
#include "ir/key_bounds.h"
#include "ir/score_function.h"
#include "schedules/cuda/attention/dense_rows.h"
#include "schedules/cuda/attention/templates.h"
#include "schedules/cuda/mma/plain_operands.h"
#include "schedules/cuda/sources.h"
#include "schedules/cuda/threads.h"

namespace frit::cuda {
namespace {

class AttentionSizes {
 public:
  AttentionSizes(const Fusion &fusion, const MatrixInstruction &instruction)
      : fusion_(fusion),
        instruction_(instruction),
        operands_(instruction.operands),
        queries_(fusion.extents[1]),
        keys_(fusion.operands[1].shape.rbegin()[1]),
        depth_(rounded_up(max(fusion.operands[0].shape.back(), 1), 16)),
        width_(rounded_up(fusion.extents[0], 16)) {}

  // Wide heads take fewer keys at a time, to stay within every card's shared memory.
  TensorCoreTemplate general() const {
    const int keys = row_bytes() <= 256 ? 64 : row_bytes() <= 512 ? 32 : 16;
    const int queries = row_bytes() <= 512 ? 64 : 32;
    TensorCoreTemplate result = with_mma("Attention", queries, keys, keys);
    result.grid = {
        .blocks = count_strips(fusion_, queries),
        .threads = {queries / 16 * warp_threads, 1, 1},
        .shared_bytes = std::max(mma_bytes(queries, 2 * keys), result_bytes(queries, width_))};
    return result;
  }

  // A few sequences need their keys split among blocks, and many must not have that.
  Templates decode_attention() const {
    constexpr int64_t growth = 4;
    constexpr size_t most_variants = 3;
    const Dim batches = count_batches(fusion_);
    int64_t fewest = fewest_batches();
    Templates variants = decode_attention_from(fewest);
    while (!variants.empty() && variants.size() < most_variants && queries_ == 1 &&
           !always_at_most(batches, fewest * growth)) {
      fewest *= growth;
      variants.back().grid.slack = fewest - 1 - batches;
      variants.push_back(decode_attention_from(fewest).front());
    }
    return variants;
  }

  Templates decode_attention_from(int64_t batches) const {
    const auto keys = as_dense_rows(fusion_, 1, operands_);
    const auto values = as_dense_rows(fusion_, 2, operands_);
    const Dim &depth = fusion_.operands[0].shape.back();
    if (queries_.range().min > 1 || !is_half(operands_) || !keys || !values ||
        keys->spacing.has_value() != values->spacing.has_value() || !always_divides(8, depth) ||
        !always_divides(8, fusion_.extents[0])) {
      return {};
    }
    const int wide_splits = most_splits(8 * 16);
    const int heads = heads_of_a_block(sharing_heads(*keys, *values), batches * wide_splits);
    // A few wide blocks leave half the multiprocessors for the next product to load its weights
    // on. With more keys than those can read quickly, narrow blocks spread evenly over them all.
    const bool fills_card = batches / heads * wide_splits > multiprocessors;
    const int warps = fusion_.parameter("warps", fills_card ? 4 : 8, {4, 8, 16});
    const int block_keys = warps * 16;
    const int splits =
        key_splits(block_keys, heads * (fills_card ? 5 : 1) * multiprocessors / 2 / batches);
    const int steps = at_most(ceil_divide(keys_, splits * block_keys), row_bytes() <= 128 ? 2 : 1);
    const int64_t query_bytes = rounded_up(depth_, 64) * 2 + 64;

    TensorCoreTemplate result = start("DecodeAttention");
    result.sources = {mma_source, softmax_source, split_kv_source, decode_attention_source};
    result.constants["bias_lanes"] = 1;
    result.constants["is_plain"] = 0;
    result.constants.insert(
        {{"splits", splits}, {"most_rows", 1}, {"heads", heads}, {"steps", steps}});
    result.copied["queries"] = 1;
    result.result_lanes = 1;
    result.grid = {.blocks = count_batches(fusion_) / heads * splits,
                   .threads = {warps * warp_threads, 1, 1},
                   .shared_bytes = heads * (query_bytes + result_bytes(warps + splits, width_)),
                   .cluster = splits,
                   .slack = 1 - queries_};
    result.constants["is_paged"] = !keys->spacing;
    for (const auto &[name, rows] :
         {std::pair<std::string, DenseRows>("keys", *keys), {"values", *values}}) {
      result.pointers[name + "_matrix"] = {rows.input, rows.spacing ? rows.spacing->origin : 0};
      if (rows.spacing) {
        result.extents[name + "_stride"] = rows.spacing->stride;
      } else {
        result.looked_up[name] = rows.input;
      }
      if (!rows.is_aligned) {
        result.grid.aligned.push_back(rows.input);
      }
    }
    return {result};
  }

  Templates few_queries() const {
    constexpr int warps = 4;
    const int rows = at_most(queries_, queries_.constant() ? 8 : 2);
    if (queries_.range().min > rows || row_bytes() > 512) {
      return {};
    }
    int warp_keys = fusion_.parameter("warp_keys", row_bytes() <= 256 ? 32 : 16, {16, 32});
    int splits = key_splits(warps * warp_keys,
                            (row_bytes() <= 128 ? 3 : 1) * multiprocessors / fewest_batches());
    const auto shared_bytes = [&] {
      return mma_bytes(16, warps * warp_keys) + result_bytes((warps + splits) * rows, width_);
    };
    warp_keys = shared_bytes() > fusion_.machine->shared_bytes ? 16 : warp_keys;
    while (splits > 1 && shared_bytes() > fusion_.machine->shared_bytes) {
      splits /= 2;
    }
    const int keys = warps * warp_keys;
    TensorCoreTemplate result = with_mma("FewQueries", 16, keys, warp_keys);
    result.sources.insert(result.sources.end(), {split_kv_source, few_queries_source});
    result.constants.insert({{"splits", splits}, {"most_rows", rows}, {"heads", 1}});
    result.result_lanes = 1;
    if (!fusion_.operands[0].address) {
      result.copied["queries"] = 1;  // so that all threads share the prologue
    }
    result.grid = {.blocks = count_batches(fusion_) * splits,
                   .threads = {warps * warp_threads, 1, 1},
                   .shared_bytes = shared_bytes(),
                   .cluster = splits,
                   .slack = rows - queries_};
    return {result};
  }

  // Strips of 128 queries are the more efficient, once there are enough to fill the card.
  Templates hopper() const {
    const bool is_plain = std::ranges::all_of(
        fusion_.operands.begin(), fusion_.operands.begin() + 3,
        [&](const Operand &operand) { return as_plain_matrix(operand, operands_).has_value(); });
    if (!is_hopper(fusion_.target) || !is_half(operands_) || !is_plain) {
      return {};
    }
    const Dim spare = multiprocessors - count_strips(fusion_, 128);
    if (const bool is_short = always_at_most(queries_, 64); is_short || spare.constant()) {
      const int consumers = is_short || always_at_most(0, spare) ? 1 : 2;
      return {with_wgmma(fusion_.parameter("consumers", consumers, {1, 2}))};
    }
    TensorCoreTemplate small = with_wgmma(1);
    small.grid.slack = spare;
    return {small, with_wgmma(2)};
  }

 private:
  bool only_scales() const {
    return fusion_.operands.size() == 3 && !fusion_.anchor.value().attributes.contains("score");
  }

  int64_t row_bytes() const { return std::max(depth_, width_) * bytes_of(operands_); }

  // Each count of neighbouring batches, up to eight, that always have the same keys and values.
  std::vector<int> sharing_heads(const DenseRows &keys, const DenseRows &values) const {
    const Shape &shape = fusion_.operands[1].shape;
    auto axis = static_cast<int>(shape.size()) - 3;
    while (axis >= 0 && shape[axis] == 1) {
      --axis;
    }
    std::vector<int> counts = {1};
    for (int count = 2; axis >= 0 && count <= 8; ++count) {
      const auto origins_of = [&](int head) {
        Indices place = axes_of(shape);
        place[axis] = Dim::axis(axis, shape[axis] / count) * count + head;
        return std::pair(substitute(keys.places, place), substitute(values.places, place));
      };
      const auto is_as_first = [&](int head) { return origins_of(head) == origins_of(0); };
      if (always_divides(count, shape[axis]) &&
          std::ranges::all_of(std::views::iota(1, count), is_as_first)) {
        counts.push_back(count);
      }
    }
    return counts;
  }

  // Shared keys are read once for all of a block's heads, but too few blocks would read slowly.
  int heads_of_a_block(const std::vector<int> &counts, int64_t shares) const {
    constexpr int fewest_blocks = multiprocessors / 6;
    int heads = 1;
    for (const int count : counts) {
      heads = shares >= int64_t{fewest_blocks} * count ? count : heads;
    }
    return fusion_.parameter("heads", heads, counts);
  }

  int64_t fewest_batches() const {
    return std::max<int64_t>(count_batches(fusion_).range().min, 1);
  }

  // How many blocks of a cluster can share the keys, if each is to have some.
  int most_splits(int fewest_keys) const {
    return is_from_hopper_on(fusion_.target) ? at_most(ceil_divide(keys_, fewest_keys), 8) : 1;
  }

  // How many do, if all are to fit at once.
  int key_splits(int fewest_keys, int64_t fitting) const {
    if (!is_from_hopper_on(fusion_.target)) {
      return 1;
    }
    const int wanted = at_most(fitting, most_splits(fewest_keys));
    return fusion_.parameter("key_splits", std::bit_floor<unsigned>(wanted), {1, 2, 4, 8});
  }

  int64_t mma_bytes(int queries, int keys) const {
    return operand_bytes(queries + keys, depth_ * bytes_of(operands_)) +
           operand_bytes(keys, width_ * bytes_of(operands_));
  }

  TensorCoreTemplate start(const std::string &name) const {
    const Node &anchor = fusion_.anchor.value();
    TensorCoreTemplate result = template_for(fusion_, name, instruction_);
    result.constants = {
        {"bias_lanes", vector_length(keys_, 2)},
        {"tile_depth", depth_},
        {"tile_width", width_},
        {"is_causal", anchor.integer("causal")},
        {"is_guarded", anchor.text("masked_rows") == "guarded"},
        {"has_clear_keys", has_key_bounds(*fusion_.kernel, anchor) && anchor.real("scale") > 0 &&
                               anchor.text("masked_rows") != "guarded" &&
                               ScoreFunction::of(anchor).steps.empty()},
        {"is_plain", only_scales() && anchor.real("scale") > 0}};
    return result;
  }

  TensorCoreTemplate with_mma(const std::string &name, int queries, int keys, int warp_keys) const {
    TensorCoreTemplate result = start(name);
    result.sources = {mma_source, softmax_source, attention_source};
    result.constants.insert(
        {{"tile_rows", queries}, {"tile_keys", keys}, {"warp_keys", warp_keys}});
    const int widest = 16 / bytes_of(operands_);
    const int depth_lanes = vector_length(fusion_.operands[0].shape.back(), widest);
    result.copied = {{"queries", depth_lanes},
                     {"keys", depth_lanes},
                     {"values", vector_length(fusion_.extents[0], widest)}};
    return result;
  }

  // A mask with a row for each query, if TMA can bring it.
  std::optional<PlainMatrix> plain_biases() const {
    if (fusion_.operands.size() < 4 || queries_ == 1) {
      return std::nullopt;
    }
    const Operand &mask = fusion_.operands[3];
    return as_plain_matrix(mask, mask.type == ElementType::f32 ? mask.type : operands_);
  }

  // Biases take shared memory, or else registers: at a ragged end, two more for each one's address.
  int keys_of_a_block(const std::optional<PlainMatrix> &biases) const {
    const bool has_room =
        row_bytes() <= (only_scales() ? 256 : 128) && (!biases || is_half(biases->operand->type));
    const bool spills = !biases && fusion_.operands.size() > 3 && !always_divides(128, keys_);
    const bool is_long = keys_.range().max > 64 && !spills;
    return has_room ? fusion_.parameter("keys", is_long ? 128 : 64, {64, 128}) : 64;
  }

  TensorCoreTemplate with_wgmma(int consumers) const {
    constexpr int64_t bias_stages = 2;
    const int width = static_cast<int>(rounded_up(width_, 32));
    const bool is_narrow = row_bytes() <= 256;
    const auto biases = is_narrow ? plain_biases() : std::nullopt;
    const int keys = keys_of_a_block(biases);
    // A mask that threads load takes more registers than two blocks can have.
    const bool has_room = biases ? keys == 64 && is_half(biases->operand->type) : only_scales();
    const int resident = consumers == 1 && row_bytes() <= 128 && has_room ? 2 : 1;
    const int query_stages = is_narrow ? 2 : 1;
    const int64_t query_bytes = rounded_up(depth_, 64) * 2 * consumers * 64;
    const int64_t stage_bytes = (rounded_up(depth_, 64) + rounded_up(width, 64)) * 2 * keys;
    const int bias_bytes = biases ? bytes_of(biases->operand->type) : 0;
    const int64_t other_bytes = bias_stages * consumers * 64 * keys * bias_bytes +
                                query_stages * query_bytes + consumers * warpgroup_slab_bytes +
                                barrier_bytes;
    const int64_t stages =
        std::min<int64_t>((hopper_shared_bytes(resident) - other_bytes) / stage_bytes, 3);

    TensorCoreTemplate result = start("HopperAttention");
    result.sources = {mma_source,      softmax_source,       hopper_source,
                      epilogue_source, hopper_strips_source, hopper_attention_source};
    result.wgmma_widths = {keys, width};
    result.constants["tile_width"] = width;
    result.constants.insert({{"consumers", consumers},
                             {"tile_keys", keys},
                             {"stages", stages},
                             {"query_stages", query_stages},
                             {"bias_stages", bias_stages},
                             {"bias_bytes", bias_bytes}});
    result.grid = {.blocks = count_strips(fusion_, consumers * 64),
                   .threads = {hopper_threads(consumers), 1, 1},
                   .shared_bytes = stages * stage_bytes + other_bytes,
                   .resident = resident};
    size_t operand = 0;
    for (const char *name : {"queries", "keys", "values"}) {
      map_matrix(result, name, as_plain_matrix(fusion_.operands[operand], operands_).value(),
                 operand == 0 ? consumers * 64 : keys);
      ++operand;
    }
    if (biases) {
      map_matrix(result, "biases", *biases, consumers * 64);
      result.grid.maps.back().type = bias_bytes == 2 ? "b16" : "f32";
    }
    return result;
  }

  const Fusion &fusion_;
  MatrixInstruction instruction_;
  ElementType operands_;
  Dim queries_;
  Dim keys_;
  int64_t depth_;  // these two as tiles have them
  int64_t width_;
};

}  // namespace

Templates attention_templates(const Fusion &fusion, const MatrixInstruction &instruction) {
  const AttentionSizes sizes(fusion, instruction);
  const auto fitting = [&](Templates candidates) {
    std::erase_if(candidates, [&](const TensorCoreTemplate &each) {
      return each.grid.shared_bytes > fusion.machine->shared_bytes;
    });
    return candidates;
  };
  Templates templates = fitting(sizes.decode_attention());
  // Two queries are too rare to be worth a variant, where one has its own.
  if (templates.empty() || fusion.extents[1] == 1) {
    std::ranges::move(fitting(sizes.few_queries()), std::back_inserter(templates));
  }
  std::ranges::move(sizes.hopper(), std::back_inserter(templates));
  return with_fallback(std::move(templates), [&] { return sizes.general(); });
}

}  // namespace frit::cuda
