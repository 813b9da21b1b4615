#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <vector>

#include "runtime/model.h"
#include "runtime/seeds.h"

namespace frit::runtime {

// The arena and the variables, which grow to the sizes that calls come to, and the executor whose
// jobs use them.
class Workspace {
 public:
  Workspace(const Model &model, const frit_options &options);

  Executor &executor() const { return *executor_; }
  // Throws unless the context has one, for the rank that this is of.
  Transport &transport_for(const Exchange &exchange) const;
  // Throws unless all have the same collectives. Once they do, it does nothing.
  void compare_ranks(void *stream);
  // For all jobs. Throws if one met a fault, or a collective was aborted.
  void wait();

  // For the sequences from now on. With no `slots`, each of `count` variables has its own memory.
  void assign_variables(size_t count, std::span<const size_t> slots);
  std::byte *variable(size_t index) const { return variables_[index]; }
  void swap(const Swap &variables);

  // Makes room for a sequence, and gives a pointer for each of its arguments. They are valid until
  // the next time. The workspace takes an arena of its own unless the one that is `lent` will do.
  std::span<void *> place(const Sequence &sequence, const Values &values, const frit_call &call,
                          std::span<std::byte> lent = {});

 private:
  struct Room {
    Block block;
    size_t bytes = 0;

    bool holds(size_t wanted) const { return block && wanted <= bytes; }
  };

  size_t &room_of(size_t variable);
  void grow(Room &room, size_t bytes);
  // The same, and it keeps what it held.
  void extend(Room &room, size_t bytes, void *stream);

  // The executor waits for its jobs when it is destroyed, so it comes after what they use.
  const Model &model_;
  Room arena_;
  std::vector<Room> rooms_;
  std::vector<Room> outgrown_;  // which the last job may still be copying from
  Entropy entropy_;
  std::unique_ptr<Transport> transport_;
  std::unique_ptr<Executor> executor_;
  int rank_;
  int ranks_;
  bool ranks_agree_;
  std::span<const size_t> slots_;
  // For each slot. Every call starts from the same, so that it comes to the same pointers.
  std::vector<size_t> room_numbers_;
  std::vector<std::byte *> variables_;
  std::vector<void *> pointers_;
};

}  // namespace frit::runtime
