// A stand-in for libcuda.so.1: two devices whose memory is the host's heap, where the sanitizer
// guards each allocation. Neither may use what is the other's. Every call finishes before it
// returns.

#include "driver.h"

#include <dlfcn.h>
#include <elf.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <deque>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "cluster.h"
#include "devices.h"

namespace frit::runtime::cuda {
namespace {

constexpr Result invalid_device = 101;
constexpr Result invalid_image = 200;
constexpr Result invalid_context = 201;
constexpr Result not_found = 500;

constexpr size_t alignment = 256;
constexpr unsigned most_threads = 1024;
constexpr unsigned most_threads_z = 64;
// So few that blocks which stay have several tiles each, even in a small test.
constexpr int multiprocessors = 2;

int capability() {
  const char *chosen = std::getenv("CUDA_SHIM_CAPABILITY");
  return chosen == nullptr ? 80 : std::atoi(chosen);
}

int most_shared_bytes() {
  return (capability() == 80 ? 163 : capability() == 90 || capability() == 100 ? 227 : 99) * 1024;
}

// What the devices' contexts point to.
std::array<int, shim::device_count> ordinals = {0, 1};

template <typename... Pointers>
bool are_usable(Pointers... pointers) {
  return !shim::pushed_devices.empty() && (shim::Owners::all().is_usable(pointers) && ...);
}

template <typename Object>
Object *on_current_device(Object *object, size_t bytes = 1) {
  shim::Owners::all().give(object, bytes);
  return object;
}

struct Function {
  const shim::Kernel *kernel = nullptr;
  Handle module = nullptr;
  unsigned allowed_shared_bytes = 48 * 1024;
};

struct Module {
  int file = -1;
  void *library = nullptr;
  std::deque<Function> functions;
};

// A kernel node, with its own copy of the parameters.
struct Launch {
  KernelNode node;
  // In units that are aligned enough for any of them.
  std::vector<std::vector<EncodedMap>> parameters;

  explicit Launch(const KernelNode &kernel) : node(kernel) {
    const unsigned *bytes = function().kernel->parameter_bytes;
    for (size_t index = 0; bytes[index] != 0; ++index) {
      parameters.emplace_back((bytes[index] - 1) / sizeof(EncodedMap) + 1);
      std::memcpy(parameters.back().data(), kernel.parameters[index], bytes[index]);
    }
  }

  const Function &function() const { return *static_cast<const Function *>(node.function); }

  bool has_usable_pointers() const {
    for (size_t index = 0; index < parameters.size(); ++index) {
      void *pointer = nullptr;
      std::memcpy(static_cast<void *>(&pointer), parameters[index].data(), sizeof pointer);
      if (function().kernel->parameter_bytes[index] == sizeof pointer && !are_usable(pointer)) {
        return false;
      }
    }
    return true;
  }

  Result run() {
    const auto [blocks_x, blocks_y, blocks_z] = node.blocks;
    const auto [threads_x, threads_y, threads_z] = node.threads;
    const unsigned threads = threads_x * threads_y * threads_z;
    if (blocks_x == 0 || blocks_y == 0 || blocks_z == 0 || threads == 0 || threads > most_threads ||
        threads_z > most_threads_z || node.shared_bytes > function().allowed_shared_bytes) {
      return invalid_value;
    }
    const unsigned cluster = function().kernel->cluster_blocks;
    if (blocks_x % cluster != 0 || cluster > (capability() < 90 ? 1 : shim::most_cluster_blocks)) {
      return invalid_value;
    }
    std::vector<void *> addresses;
    for (std::vector<EncodedMap> &parameter : parameters) {
      addresses.push_back(parameter.data());
    }
    if (!are_usable(function().module) || !has_usable_pointers()) {
      return invalid_context;
    }
    static std::mutex device;
    const std::lock_guard lock(device);
    shim::run_grid(*function().kernel, addresses.data(), {blocks_x, blocks_y, blocks_z},
                   {threads_x, threads_y, threads_z}, node.shared_bytes);
    return success;
  }
};

// Of the nodes that are ready, the one added last runs first, which shows up a missing dependency.
struct Graph {
  struct Node {
    size_t index;
    Work work;
    std::vector<size_t> awaited;
  };
  std::deque<Node> nodes;

  Handle add(Work work, std::span<const Handle> dependencies) {
    nodes.push_back({nodes.size(), std::move(work), {}});
    for (Handle dependency : dependencies) {
      nodes.back().awaited.push_back(static_cast<Node *>(dependency)->index);
    }
    return &nodes.back();
  }

  Result run() const {
    std::vector<bool> has_run(nodes.size());
    const auto is_ready = [&](const Node &node) {
      return !has_run[node.index] &&
             std::ranges::all_of(node.awaited, [&](size_t other) { return has_run[other]; });
    };
    Result result = success;
    for (size_t count = 0; count < nodes.size() && result == success; ++count) {
      const Node &node = *std::find_if(nodes.rbegin(), nodes.rend(), is_ready);
      result = node.work();
      has_run[node.index] = true;
    }
    return result;
  }
};

std::atomic<unsigned long long> streams_made = 0;
std::atomic<int> waits = 0;
std::atomic<int> launches = 0;
std::atomic<int> downloads = 0;

// As it was last recorded.
struct Event {
  std::chrono::steady_clock::time_point time;
  Graph *captured = nullptr;
};

struct Stream {
  Graph *captured = nullptr;
  bool has_joined = false;  // another stream's capture, until it records an event
  unsigned long long id = ++streams_made;
};

// Null and CU_STREAM_LEGACY name one stream, and CU_STREAM_PER_THREAD one in each thread.
Stream &stream_of(Handle handle) {
  static Stream legacy;
  thread_local Stream own;
  const auto number = reinterpret_cast<uintptr_t>(handle);
  return number > 2 ? *static_cast<Stream *>(handle) : number == 2 ? own : legacy;
}

Work work_of(const KernelNode &kernel) {
  return [launch = Launch(kernel)]() mutable { return launch.run(); };
}

Work work_of(const Graph &child) {
  return [child] { return child.run(); };
}

Result set_work(Handle executable, Handle node, Work work) {
  const size_t index = static_cast<Graph::Node *>(node)->index;
  static_cast<Graph *>(executable)->nodes.at(index).work = std::move(work);
  return success;
}

template <typename Object>
Result destroy(Handle handle) {
  shim::Owners::all().forget(handle);
  delete static_cast<Object *>(handle);
  return success;
}

template <typename Action, typename... Pointers>
Result in_context(Action action, Pointers... used) {
  if (!are_usable(used...)) {
    return invalid_context;
  }
  action();
  return success;
}

}  // namespace

Result cuInit(unsigned /*flags*/) {
  return success;
}

Result cuGetErrorString(Result /*result*/, const char **text) {
  *text = "refused by the CUDA shim";
  return success;
}

Result cuDeviceGet(int *device, int ordinal) {
  *device = ordinal;
  return ordinal >= 0 && ordinal < shim::device_count ? success : invalid_device;
}

Result cuDeviceGetAttribute(int *value, int attribute, int /*device*/) {
  switch (attribute) {
    case attribute_capability_major:
      *value = capability() / 10;
      return success;
    case attribute_capability_minor:
      *value = capability() % 10;
      return success;
    case attribute_multiprocessors:
      *value = multiprocessors;
      return success;
    default:
      return invalid_value;
  }
}

Result cuDevicePrimaryCtxRetain(Handle *context, int device) {
  *context = &ordinals.at(device);
  return success;
}

Result cuDevicePrimaryCtxRelease_v2(int /*device*/) {
  return success;
}

Result cuCtxPushCurrent_v2(Handle context) {
  if (context == nullptr) {
    return invalid_context;
  }
  shim::pushed_devices.push_back(*static_cast<int *>(context));
  return success;
}

Result cuCtxPopCurrent_v2(Handle *context) {
  return in_context([&] {
    *context = &ordinals.at(shim::pushed_devices.back());
    shim::pushed_devices.pop_back();
  });
}

// New memory holds all ones, which is a NaN in every float type.
Result cuMemAlloc_v2(Address *address, size_t bytes) {
  if (!are_usable() || bytes == 0) {
    return bytes == 0 ? invalid_value : invalid_context;
  }
  if (posix_memalign(address, alignment, bytes) != 0) {
    return out_of_memory;
  }
  std::memset(on_current_device(*address, bytes), 0xff, bytes);
  return success;
}

Result cuMemFree_v2(Address address) {
  const auto release = [&] {
    shim::Owners::all().forget(address);
    std::free(address);
  };
  return in_context(release, address);
}

Result cuMemHostAlloc(void **host, size_t bytes, unsigned /*flags*/) {
  return cuMemAlloc_v2(host, bytes);
}

Result cuMemFreeHost(void *host) {
  return cuMemFree_v2(host);
}

Result cuMemHostGetDevicePointer_v2(Address *address, void *host, unsigned /*flags*/) {
  return in_context([&] { *address = host; });
}

Result cuMemcpyHtoD_v2(Address to, const void *from, size_t bytes) {
  return in_context([&] { std::memcpy(to, from, bytes); }, to, from);
}

Result cuMemcpyDtoH_v2(void *to, Address from, size_t bytes) {
  ++downloads;
  return cuMemcpyHtoD_v2(to, from, bytes);
}

Result cuMemcpyDtoDAsync_v2(Address to, Address from, size_t bytes, Handle /*stream*/) {
  return cuMemcpyHtoD_v2(to, from, bytes);
}

Result cuMemsetD8Async(Address to, unsigned char value, size_t bytes, Handle /*stream*/) {
  return in_context([&] { std::memset(to, value, bytes); }, to);
}

// The image is a shared object, which ends with its section headers.
Result cuModuleLoadData(Handle *module, const void *image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof(header));
  if (header.e_machine != EM_X86_64) {
    return invalid_image;
  }
  const size_t bytes = header.e_shoff + size_t{header.e_shnum} * header.e_shentsize;
  // The file stays open, or the next module would get its name and be taken for it.
  const int file = memfd_create("kernel", MFD_CLOEXEC);
  if (file < 0 || write(file, image, bytes) != static_cast<ssize_t>(bytes)) {
    return out_of_memory;
  }
  void *library = dlopen(("/proc/self/fd/" + std::to_string(file)).c_str(), RTLD_NOW);
  if (library == nullptr) {
    std::fprintf(stderr, "CUDA shim: %s\n", dlerror());
    close(file);
    return invalid_image;
  }
  return in_context([&] { *module = on_current_device(new Module{file, library, {}}); });
}

Result cuModuleUnload(Handle module) {
  dlclose(static_cast<Module *>(module)->library);
  close(static_cast<Module *>(module)->file);
  return destroy<Module>(module);
}

Result cuModuleGetFunction(Handle *function, Handle module, const char *name) {
  Module &owner = *static_cast<Module *>(module);
  const void *kernel = dlsym(owner.library, (std::string(name) + "_on_host").c_str());
  if (kernel == nullptr) {
    return not_found;
  }
  if (static_cast<const shim::Kernel *>(kernel)->capability > capability()) {
    return invalid_image;
  }
  owner.functions.push_back({static_cast<const shim::Kernel *>(kernel), module});
  *function = &owner.functions.back();
  return success;
}

Result cuFuncSetAttribute(Handle function, int attribute, int value) {
  if (attribute == attribute_shared_percent) {
    return value <= 100 ? success : invalid_value;
  }
  if (attribute != attribute_max_dynamic_shared_bytes || value > most_shared_bytes()) {
    return invalid_value;
  }
  static_cast<Function *>(function)->allowed_shared_bytes = value;
  return success;
}

Result cuLaunchKernel(Handle function, unsigned blocks_x, unsigned blocks_y, unsigned blocks_z,
                      unsigned threads_x, unsigned threads_y, unsigned threads_z,
                      unsigned shared_bytes, Handle /*stream*/, void **parameters,
                      void ** /*extra*/) {
  Launch launch({.function = function,
                 .blocks = {blocks_x, blocks_y, blocks_z},
                 .threads = {threads_x, threads_y, threads_z},
                 .shared_bytes = shared_bytes,
                 .parameters = parameters});
  ++launches;
  return launch.run();
}

// No kernel starts early, whatever the attributes allow.
Result cuLaunchKernelEx(const LaunchConfiguration *configuration, Handle function,
                        void **parameters, void **extra) {
  const auto [blocks_x, blocks_y, blocks_z] = configuration->blocks;
  const auto [threads_x, threads_y, threads_z] = configuration->threads;
  return cuLaunchKernel(function, blocks_x, blocks_y, blocks_z, threads_x, threads_y, threads_z,
                        configuration->shared_bytes, configuration->stream, parameters, extra);
}

Result cuGraphCreate(Handle *graph, unsigned /*flags*/) {
  *graph = new Graph;
  return success;
}

Result cuGraphDestroy(Handle graph) {
  return destroy<Graph>(graph);
}

Result cuGraphAddKernelNode_v2(Handle *node, Handle graph, const Handle *dependencies,
                               size_t dependency_count, const KernelNode *kernel) {
  *node = static_cast<Graph *>(graph)->add(work_of(*kernel), {dependencies, dependency_count});
  return success;
}

Result cuGraphAddChildGraphNode(Handle *node, Handle graph, const Handle *dependencies,
                                size_t dependency_count, Handle child) {
  *node = static_cast<Graph *>(graph)->add(work_of(*static_cast<Graph *>(child)),
                                           {dependencies, dependency_count});
  return success;
}

Result cuGraphAddDependencies_v2(Handle /*graph*/, const Handle *from, const Handle *to,
                                 const Edge * /*edges*/, size_t count) {
  for (size_t edge = 0; edge < count; ++edge) {
    static_cast<Graph::Node *>(to[edge])->awaited.push_back(
        static_cast<Graph::Node *>(from[edge])->index);
  }
  return success;
}

Result cuGraphInstantiateWithFlags(Handle *executable, Handle graph, unsigned long long /*flags*/) {
  return in_context(
      [&] { *executable = on_current_device(new Graph(*static_cast<Graph *>(graph))); });
}

Result cuGraphExecDestroy(Handle executable) {
  return destroy<Graph>(executable);
}

Result cuGraphExecKernelNodeSetParams_v2(Handle executable, Handle node, const KernelNode *kernel) {
  return set_work(executable, node, work_of(*kernel));
}

Result cuGraphExecChildGraphNodeSetParams(Handle executable, Handle node, Handle child) {
  return set_work(executable, node, work_of(*static_cast<Graph *>(child)));
}

Result cuGraphLaunch(Handle executable, Handle stream) {
  ++launches;
  return are_usable(executable, stream) ? static_cast<Graph *>(executable)->run() : invalid_context;
}

Result cuStreamCreate(Handle *stream, unsigned /*flags*/) {
  return in_context([&] { *stream = on_current_device(new Stream); });
}

Result cuStreamDestroy_v2(Handle stream) {
  return destroy<Stream>(stream);
}

Result cuStreamGetId(Handle stream, unsigned long long *id) {
  return in_context([&] { *id = stream_of(stream).id; });
}

// For tests: what destroying a stream and creating one at the same address would do.
extern "C" void shim_replace_stream(Handle stream) {
  stream_of(stream) = {};
}

Result cuStreamBeginCapture_v2(Handle stream, int /*mode*/) {
  return in_context([&] { static_cast<Stream *>(stream)->captured = new Graph; });
}

Result cuStreamEndCapture(Handle stream, Handle *graph) {
  *graph = std::exchange(static_cast<Stream *>(stream)->captured, nullptr);
  return *graph == nullptr ? invalid_value : success;
}

Result enqueue(Handle stream, Work work) {
  if (stream_of(stream).captured == nullptr) {
    return are_usable(stream) ? work() : invalid_context;
  }
  static_cast<Stream *>(stream)->captured->add(std::move(work), {});
  return success;
}

Result cuStreamIsCapturing(Handle /*stream*/, int *status) {
  *status = capture_status_none;
  return success;
}

Result cuThreadExchangeStreamCaptureMode(int * /*mode*/) {
  return success;
}

Result cuStreamSynchronize(Handle stream) {
  return in_context([] {}, stream);
}

Result cuStreamWaitEvent(Handle stream, Handle event, unsigned /*flags*/) {
  ++waits;
  if (Stream &own = stream_of(stream); own.captured == nullptr) {
    own.captured = static_cast<Event *>(event)->captured;
    own.has_joined = own.captured != nullptr;
  }
  return cuStreamSynchronize(stream);
}

// For tests: nothing races here, so only this shows that two streams were ordered.
extern "C" int shim_wait_count() {
  return waits;
}

// For tests: of kernels and of graphs.
extern "C" int shim_launch_count() {
  return launches;
}

extern "C" int shim_download_count() {
  return downloads;
}

Result cuEventCreate(Handle *event, unsigned /*flags*/) {
  return in_context([&] { *event = on_current_device(new Event); });
}

Result cuEventDestroy_v2(Handle event) {
  return destroy<Event>(event);
}

Result cuEventRecord(Handle event, Handle stream) {
  Stream &own = stream_of(stream);
  *static_cast<Event *>(event) = {std::chrono::steady_clock::now(), own.captured};
  if (own.has_joined) {
    own = {.id = own.id};
  }
  return in_context([] {}, event, stream);
}

extern "C" Result cuEventElapsedTime(float *milliseconds, Handle start, Handle end) {
  const auto elapsed = static_cast<Event *>(end)->time - static_cast<Event *>(start)->time;
  *milliseconds = std::chrono::duration<float, std::milli>(elapsed).count();
  return success;
}

Result cuEventSynchronize(Handle /*event*/) {
  return success;
}

}  // namespace frit::runtime::cuda
