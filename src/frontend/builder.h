#pragma once

#include <cstddef>
#include <map>
#include <string>
#include <utility>
#include <vector>

#include "frontend/entry_notes.h"
#include "ir/error.h"
#include "ir/graph.h"

namespace frit {

class Builder;

// A value of the entry that a builder is at. `layers.h` has the operations on it.
class Array {
 public:
  Builder &builder() const { return *builder_; }
  // Throws if the builder has gone on to another entry.
  Value value() const;

  ElementType type() const;
  Shape shape() const;
  int rank() const;
  // The position of an axis that may count from the end. Throws if there is no such axis.
  int axis(int64_t axis) const;
  Dim extent(int64_t axis) const;
  // "f32[batch, 384]"
  std::string text() const;

 private:
  friend class Builder;
  Array(Builder &builder, size_t entry, Value value)
      : builder_(&builder), entry_(entry), value_(value) {}

  Builder *builder_;
  size_t entry_;
  Value value_;
};

// Makes a Model, one entry at a time:
//
//   Builder model;
//   Array x = model.input("x", ElementType::f32, {model.dim("rows", {1, 32}), 64});
//   model.output("y", relu(model.linear("up", x, 256)));
//   Model result = model.finish();
class Builder {
 public:
  Builder();
  // Arrays point to their builder.
  Builder(const Builder &) = delete;
  Builder &operator=(const Builder &) = delete;

  // Starts an entry. Without this call, the model has the one entry "main".
  void entry(const std::string &name);
  // Verifies the model, and drops the nodes and weights that nothing needs.
  Model finish();

  Dim dim(const std::string &name, Range range);
  // The user's range for the sizes of that name that the data decide.
  void bound(const std::string &stem, Range range) { bounds_[stem] = range; }
  // A symbol for the next node to define, within `range` and any bound of the user's.
  Dim data_dim(const std::string &stem, Range range, bool may_raise_min = true);
  Array input(const std::string &name, ElementType type, const Shape &shape,
              Attributes others = {});
  void output(const std::string &name, const Array &value);

  // Entries share the weights and states that have one name.
  Array weight(const std::string &name, ElementType type, const Shape &shape);
  Array weight(const std::string &name, const Tensor &values);
  // What the state holds before the call. It starts as zeros, or as the weight of its name.
  Array state(const std::string &name, ElementType type, const Shape &shape,
              bool starts_as_weight = false);
  void update(const std::string &state, const Array &value);

  Array constant(Tensor value);
  Array filled(ElementType type, const Shape &shape, double value);
  // An i64 array of `value`, an expression over symbols and `axes_of(shape)`.
  Array iota(const Shape &shape, const Dim &value);

  // x W^T + b, of the weights NAME.weight [features, depth] and NAME.bias [features]. A
  // `transposed` weight is [depth, features].
  Array linear(const std::string &name, const Array &x, int64_t features, bool bias = true,
               bool transposed = false);
  // The rows at `ids` of the weight NAME.weight [rows, features].
  Array embedding(const std::string &name, const Array &ids, int64_t rows, int64_t features,
                  ElementType type = ElementType::f32);

  // Returns `body()`. The nodes that it adds, and any Error that it throws, carry `name`.
  template <typename Body>
  auto layer(const std::string &name, const Body &body) {
    const LayerName scope(layer_, name);
    try {
      return body();
    } catch (const Error &error) {
      fail_in_layer(error);
    }
  }

  // What layers are written with: one node, with no broadcasting or promotion.
  Array add(Op op, const std::vector<Array> &operands, Attributes attributes = {});
  Array array(Value value) { return {*this, model_.entries.size() - 1, value}; }
  Graph &graph() { return model_.entries.back().graph; }
  const std::string &layer_name() const { return layer_; }
  EntryNotes &notes() { return notes_; }

 private:
  friend class Array;

  class LayerName {
   public:
    LayerName(std::string &current, const std::string &name)
        : current_(current), outer_(std::exchange(current, name)) {}
    LayerName(const LayerName &) = delete;
    LayerName &operator=(const LayerName &) = delete;
    ~LayerName() { current_ = std::move(outer_); }

   private:
    std::string &current_;
    std::string outer_;
  };

  void close_entry();
  [[noreturn]] void fail_in_layer(const Error &error) const;
  Array shared_source(Op op, ElementType type, const Shape &shape, Attributes attributes);

  Model model_;
  bool entry_named_ = false;
  std::map<std::string, Range> dims_;
  std::map<std::string, Range> bounds_;
  EntryNotes notes_;
  std::map<std::pair<Op, std::string>, Value> shared_sources_;  // of the current entry
  std::string layer_;
};

}  // namespace frit
