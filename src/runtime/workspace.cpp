#include "runtime/workspace.h"

#include <algorithm>
#include <numeric>
#include <utility>

namespace frit::runtime {

Workspace::Workspace(const Model &model, const frit_options &options)
    : model_(model),
      entropy_(model),
      executor_(model.device().create_executor(options)),
      rank_(options.rank),
      ranks_(options.ranks),
      ranks_agree_(options.ranks_agree != 0) {
  if (options.transport != nullptr) {
    transport_ = callers_transport(*options.transport);
  } else if (options.nccl != nullptr) {
    transport_ = model.device().open_nccl(options);
  }
}

Transport &Workspace::transport_for(const Exchange &exchange) const {
  if (!transport_) {
    refuse(FRIT_INVALID_ARGUMENT,
           "the model has collectives, so it needs a process group, or in C ",
           "a transport in its context's options");
  }
  if (exchange.rank != rank_ || exchange.ranks != ranks_) {
    refuse(FRIT_INVALID_ARGUMENT, "the model was compiled for rank ", exchange.rank, " of ",
           exchange.ranks, ", and this is rank ", rank_, " of ", ranks_);
  }
  return *transport_;
}

void Workspace::compare_ranks(void *stream) {
  if (ranks_agree_ || !transport_ || ranks_ < 2) {
    return;
  }
  const Memory &memory = model_.device().memory();
  const uint64_t own = model_.program().collectives_digest;
  std::vector<uint64_t> digests(ranks_);
  executor_->settle(stream);
  const Block block = memory.allocate((ranks_ + 1) * sizeof own);
  std::byte *gathered = block.get() + sizeof own;
  memory.upload(block.get(), &own, sizeof own);
  const frit_collective gather = {FRIT_ALL_GATHER, 0,        FRIT_U8,   0,
                                  block.get(),     gathered, sizeof own};
  transport_->watch(stream, [&] {
    transport_->start(gather, stream);
    transport_->wait(stream);
  });
  memory.synchronize(stream);
  transport_->check();
  memory.download(digests.data(), gathered, ranks_ * sizeof own);
  if (std::ranges::count(digests, own) != ranks_) {
    refuse(FRIT_INVALID_ARGUMENT, "the ranks' artifacts have different collectives; compile them ",
           "together, and with --no-fuse if their code differs");
  }
  ranks_agree_ = true;
}

void Workspace::wait() {
  executor_->wait();
  if (transport_) {
    transport_->check();
  }
}

void Workspace::assign_variables(size_t count, std::span<const size_t> slots) {
  slots_ = slots;
  variables_.assign(count, nullptr);
  rooms_.resize(std::max(rooms_.size(), count));
  room_numbers_.resize(count);
  std::iota(room_numbers_.begin(), room_numbers_.end(), 0);
}

size_t &Workspace::room_of(size_t variable) {
  return room_numbers_[slots_.empty() ? variable : slots_[variable]];
}

void Workspace::swap(const Swap &variables) {
  std::swap(room_of(variables.first), room_of(variables.second));
}

std::span<void *> Workspace::place(const Sequence &sequence, const Values &values,
                                   const frit_call &call, std::span<std::byte> lent) {
  for (; !outgrown_.empty(); outgrown_.pop_back()) {
    executor_->retire(std::move(outgrown_.back().block), outgrown_.back().bytes);
  }
  if (const size_t bytes = values[sequence.arena_bytes]; lent.empty() || lent.size() < bytes) {
    if (!arena_.holds(bytes)) {
      grow(arena_, bytes);
    }
    lent = {arena_.block.get(), arena_.bytes};
  }
  for (const Reservation<Expression> &reservation : sequence.reservations) {
    if (reservation.offset) {
      variables_[reservation.variable] = lent.data() + values[*reservation.offset];
      continue;
    }
    Room &room = rooms_[room_of(reservation.variable)];
    if (const size_t bytes = values[reservation.bytes]; !room.holds(bytes)) {
      reservation.grows &&room.block ? extend(room, bytes, call.stream) : grow(room, bytes);
    }
    variables_[reservation.variable] = room.block.get();
  }
  model_.resolve(sequence, values, call, {lent.data(), variables_}, pointers_);
  entropy_.stand_in(call.state, pointers_);
  return pointers_;
}

void Workspace::grow(Room &room, size_t bytes) {
  // Some slack keeps a sequence that grows by a token a call from allocating on every call.
  bytes = std::max(bytes, room.bytes + room.bytes / 8);
  if (Room old = std::exchange(room, {}); old.block) {
    executor_->retire(std::move(old.block), old.bytes);
  }
  room = {model_.device().memory().allocate(bytes), bytes};
}

void Workspace::extend(Room &room, size_t bytes, void *stream) {
  const Memory &memory = model_.device().memory();
  Room larger = {memory.allocate(2 * bytes), 2 * bytes};
  executor_->flush();
  memory.copy(larger.block.get(), room.block.get(), room.bytes, stream);
  outgrown_.push_back(std::exchange(room, std::move(larger)));
}

}  // namespace frit::runtime
