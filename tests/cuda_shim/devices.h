#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <map>
#include <mutex>
#include <vector>

// Which device each thread is on, and which owns each allocation and object.

namespace shim {

constexpr int device_count = 2;

// The devices of the contexts that this thread has pushed.
inline thread_local std::vector<int> pushed_devices;

class Owners {
 public:
  static Owners &all() {
    static auto *const owners = new Owners;  // It outlives the models that a process leaves.
    return *owners;
  }

  // To the current device.
  void give(const void *start, size_t bytes = 1) {
    const std::lock_guard lock(mutex_);
    ranges_[number_of(start)] = {number_of(start) + bytes, pushed_devices.back()};
  }

  void forget(const void *start) {
    const std::lock_guard lock(mutex_);
    ranges_.erase(number_of(start));
  }

  // Whether there is a current device, and no other owns this. The host's memory is every device's.
  bool is_usable(const void *address) {
    const std::lock_guard lock(mutex_);
    const auto after = ranges_.upper_bound(number_of(address));
    const Range *range = after == ranges_.begin() ? nullptr : &std::prev(after)->second;
    return !pushed_devices.empty() && (range == nullptr || number_of(address) >= range->end ||
                                       range->device == pushed_devices.back());
  }

 private:
  struct Range {
    uintptr_t end;
    int device;
  };

  static uintptr_t number_of(const void *address) { return reinterpret_cast<uintptr_t>(address); }

  std::mutex mutex_;
  std::map<uintptr_t, Range> ranges_;
};

}  // namespace shim
