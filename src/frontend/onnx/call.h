#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <string>
#include <vector>

#include "frontend/layers.h"
#include "frontend/onnx/scope.h"

namespace frit::onnx {

// One node, as its importer sees it. Every accessor throws an Error for a node that is malformed.
class Call {
 public:
  Call(const Node &node, Scope &scope) : node_(node), scope_(scope) {}

  Scope &scope() const { return scope_; }
  Builder &builder() const { return scope_.builder(); }
  const std::string &op() const { return node_.op; }
  int64_t opset() const { return scope_.opset(); }
  size_t input_count() const { return node_.inputs.size(); }
  const std::vector<std::string> &outputs() const { return node_.outputs; }
  bool wants_output(size_t index) const;

  bool has_input(size_t index) const;
  Array input(size_t index) const;
  std::optional<Array> optional_input(size_t index) const;
  // An input of indices that must be from 0 up to `extent`, and cannot count from the end.
  Array indices(size_t index, const Dim &extent) const;
  // `x`. The call fails if `condition` is false anywhere.
  Array checked(const Array &x, const Array &condition, Fault fault) const;
  // The inputs that are given, from `first` on. They must have one type.
  std::vector<Array> inputs_of_one_type(size_t first = 0) const;

  // Whether an input's elements are known without running the model. The next four throw if not.
  bool is_known(size_t index) const;
  Numbers known_numbers(size_t index) const;
  Number known_number(size_t index) const;
  std::vector<int64_t> known_integers(size_t index) const;
  int64_t known_integer(size_t index) const;

  // The elements of a list of integers: each as a Dim if it is known, and else as an array of rank
  // 0.
  using Size = std::variant<Dim, Array>;
  std::vector<Size> sizes(size_t index) const;
  // A name for a size that is made of one such element.
  std::string stem_of(size_t index, size_t position) const;
  // The same, with a symbol for each that the data decide. An extent must not be negative.
  Shape dims(size_t index) const;
  Shape extents(size_t index) const;
  Dim extent(size_t index) const;

  // A list that is an attribute before opset `moved`, and an input from then on.
  std::optional<Shape> dims(const std::string &name, int64_t moved, size_t index);
  std::optional<Axes> axes(int64_t moved, size_t index);

  // `Kind` is one of those of `Attribute`.
  template <typename Kind>
  std::optional<Kind> find(const std::string &name) {
    const Attribute *attribute = read(name);
    if (attribute == nullptr) {
      return std::nullopt;
    }
    if (const auto *value = std::get_if<Kind>(attribute)) {
      return *value;
    }
    fail_on_kind(name, *attribute, Kind());
  }

  template <typename Kind>
  Kind required(const std::string &name) {
    if (std::optional<Kind> value = find<Kind>(name)) {
      return *value;
    }
    fail("attribute '{}' is missing", name);
  }

  int64_t integer(const std::string &name, int64_t otherwise);
  // It must be given.
  int64_t positive_integer(const std::string &name);
  bool flag(const std::string &name, bool otherwise = false);
  double real(const std::string &name, double otherwise);
  // Empty if it is not given.
  std::vector<int64_t> integers(const std::string &name);
  // One of `choices`, of which the first is the default.
  std::string choice(const std::string &name, const std::vector<std::string> &choices);
  // Marks an attribute as one that changes nothing for the types that Frit has.
  void ignore(const std::string &name) { read_.insert(name); }

  // An attribute that the importer did not read may change the op's meaning.
  void refuse_unread_attributes() const;

 private:
  const Attribute *read(const std::string &name);
  [[noreturn]] static void fail_on_kind(const std::string &name, const Attribute &actual,
                                        const Attribute &expected);

  const Node &node_;
  Scope &scope_;
  std::set<std::string> read_;
};

}  // namespace frit::onnx
