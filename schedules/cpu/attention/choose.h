#pragma once

#include <numeric>
#include <string>

namespace frit::cpu {

// Vectors run across a strip of queries or, for decode attention, along the depth of one query.
struct AttentionTiling {
  int lanes;
  int strip;  // 0 if there are always few queries
  int key_block;
  int tile_rows;  // keys, or elements of a value, whose sums for a strip are held in registers

  // The rest is for the forward op alone.
  int few;            // the most queries that run one at a time, or 0 if there are never so few
  int key_parts = 1;  // split-KV: the tasks that share the keys of a single query
  int grouped_heads;  // as the generator has it
  int depth;
  int width;
  bool stages_keys;
  bool stages_values;
  bool takes_heads_in_turn;  // if so, each is staged only once
  std::string mask_varies;   // as the generator has it

  // The longest vector that divides `extent`.
  int lanes_of(int extent) const { return std::gcd(extent, lanes); }
};

}  // namespace frit::cpu
