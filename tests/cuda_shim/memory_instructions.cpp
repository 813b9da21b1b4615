// Loads, stores, asynchronous copies and the mbarriers that count them.
//
// A copy spoils its destination as it starts, and lands only when it is waited for. So the result
// is wrong if a reader comes too early, or has not yet left.

#include <algorithm>
#include <array>

#include "ptx.h"
#include "tensor_map.h"

namespace shim {
namespace {

// The same place in another block of the cluster.
Word in_block(Word address, Word rank) {
  return rank * window_bytes + address % window_bytes;
}

// Of 32-bit registers.
template <auto memory_at>
void load(Call &call) {
  const size_t bytes = call.size(0) * 4;
  const auto *words = reinterpret_cast<const uint32_t *>(memory_at(call.get(1), bytes, bytes));
  for (size_t index = 0; index < call.size(0); ++index) {
    call.set(words[index], index);
  }
}

template <auto memory_at>
void store(Call &call) {
  const size_t bytes = call.size(1) * 4;
  auto *words = reinterpret_cast<uint32_t *>(memory_at(call.get(0), bytes, bytes));
  for (size_t index = 0; index < call.size(1); ++index) {
    words[index] = call.get(1, index);
  }
}

void copy_async(Call &call) {
  const uint32_t address = call.get(0);
  const uint16_t bytes = call.get(2);
  const uint16_t read = call.instruction.operands.size() > 3 ? call.get(3) : bytes;
  const std::byte *source = read == 0 ? nullptr : global_at(call.get(1), read, bytes);
  std::fill_n(shared_at(address, bytes, bytes), bytes, std::byte{0xff});
  this_thread().copies.start([source, address, bytes, read] {
    std::byte *rest = std::copy_n(source, read, shared_at(address, bytes, bytes));
    std::fill_n(rest, bytes - read, std::byte{0});
  });
}

Mbarrier &mbarrier_at(Word address) {
  shared_at(address, 8, 8);
  const auto found = mbarriers().find(address);
  if (found == mbarriers().end()) {
    report("an mbarrier was not initialised");
  }
  return found->second;
}

void initialise_mbarrier(Call &call) {
  std::fill_n(shared_at(call.get(0), 8, 8), 8, std::byte{0xff});
  const int count = static_cast<int>(call.get(1));
  mbarriers()[call.get(0)] = {.expected = count, .pending = count};
}

void count_down(Mbarrier &barrier, int arrivals, long bytes) {
  barrier.pending -= arrivals;
  barrier.pending_bytes -= bytes;
  if (barrier.pending < 0) {
    report("an mbarrier has more arrivals than it expects");
  }
  if (barrier.pending == 0 && barrier.pending_bytes == 0) {
    barrier.pending = barrier.expected;
    ++barrier.phase;
  }
}

void arrive(Call &call) {
  const bool has_count = call.instruction.operands.size() > 2;
  count_down(mbarrier_at(call.get(1)), has_count ? static_cast<int>(call.get(2)) : 1, 0);
}

void arrive_and_expect(Call &call) {
  count_down(mbarrier_at(call.get(1)), 1, -static_cast<long>(call.get(2)));
}

// It may block for as long as it likes, so here it never fails.
void try_wait(Call &call) {
  Mbarrier &barrier = mbarrier_at(call.get(1));
  const auto is_over = [&barrier, parity = call.get(2) % 2] {
    while (barrier.phase % 2 == parity && !barrier.copies.empty()) {
      barrier.copies.front()();
      barrier.copies.erase(barrier.copies.begin());
    }
    return barrier.phase % 2 != parity;
  };
  if (!is_over()) {
    wait_until(is_over);
  }
  call.set(1);
}

struct TensorCopy {
  TensorMap map;
  TensorMap::Place first = {};
  TensorMap::Place offsets = {};  // of im2col

  void land(Word address) const {
    TensorMap::Place place = first;
    for (unsigned count = map.lines(); count > 0; --count, address += line_bytes) {
      TensorMap::Place read;
      std::ranges::transform(place, offsets, read.begin(), std::plus());
      alignas(piece_bytes) std::array<std::byte, line_bytes> line;
      map.read_line(read, line);
      for (unsigned offset = 0; offset < line_bytes; offset += piece_bytes) {
        std::memcpy(shared_at(swizzled(address + offset), piece_bytes, piece_bytes), &line[offset],
                    piece_bytes);
      }
      map.advance(place, first);
    }
  }

  void start(Word address, Mbarrier &barrier) const {
    const unsigned bytes = map.lines() * line_bytes;
    std::fill_n(shared_at(address, bytes, line_bytes), bytes, std::byte{0xff});
    barrier.copies.emplace_back([copy = *this, address, bytes, &barrier] {
      copy.land(address);
      count_down(barrier, 0, bytes);
    });
  }
};

void copy_tensor(Call &call) {
  TensorCopy copy{*reinterpret_cast<const TensorMap *>(global_at(call.get(1), 128, 64))};
  const TensorMap &map = copy.map;
  if (call.size(1) != map.rank + 1U || call.instruction.has(".im2col") != map.is_im2col) {
    report("a tensor map is of another rank or mode");
  }
  for (size_t axis = 0; axis < map.rank; ++axis) {
    copy.first[axis] = static_cast<int32_t>(call.get(1, axis + 1));
  }
  for (size_t axis = 1; map.is_im2col && axis + 1 < map.rank; ++axis) {
    copy.offsets[axis] = static_cast<uint16_t>(call.get(3, axis - 1));
  }
  const Word ranks = call.instruction.has(".multicast") ? call.get(map.is_im2col ? 4 : 3)
                                                        : Word{1} << call.get(0) / window_bytes;
  for (Word rank = 0; ranks >> rank != 0; ++rank) {
    if ((ranks >> rank & 1) != 0) {
      copy.start(in_block(call.get(0), rank), mbarrier_at(in_block(call.get(2), rank)));
    }
  }
}

constexpr Definition definitions[] = {
    {"ld.global*.[busf]32", load<global_at>},
    {"ld.shared*.[busf]32", load<shared_at>},
    {"st.global*.[busf]32", store<global_at>},
    {"st.shared*.[busf]32", store<shared_at>},
    {"mapa.shared::cluster.u32", [](Call &call) { call.set(in_block(call.get(1), call.get(2))); }},

    {"cp.async.c[ag].shared.global?(.L2::+([0-9])B)", copy_async},
    {"cp.async.commit_group", [](Call &) { this_thread().copies.commit(); }},
    {"cp.async.wait_group", [](Call &call) { this_thread().copies.finish_all_but(call.get(0)); }},

    {"mbarrier.init.shared::cta.b64", initialise_mbarrier},
    {"mbarrier.arrive.shared::@(cta|cluster).b64", arrive},
    {"mbarrier.arrive.expect_tx.shared::@(cta|cluster).b64", arrive_and_expect},
    {"mbarrier.try_wait.parity.shared::cta.b64", try_wait},
    {"cp.async.bulk.tensor.[2-5]d.shared::cluster.global?(.tile|.im2col)"
     ".mbarrier::complete_tx::bytes?(.multicast::cluster)?(.L2::cache_hint)",
     copy_tensor},
};

}  // namespace

const std::span<const Definition> memory_instructions = definitions;

}  // namespace shim
