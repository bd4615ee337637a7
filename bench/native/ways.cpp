// gpuferry with and without a copy, and the floors: the least that bare driver calls can do for each.
#include "ways.hpp"

#include "block.hpp"
#include "pin.hpp"

#include <deque>
#include <limits>

namespace bench {
namespace {

// In the floors, a worker's reply to its order is the flag that the reader spins on.
struct InPlaceWorker : Worker {
  InPlaceWorker(Process &, size_t size_bytes, unsigned, int socket) : block(size_bytes) {
    block.send(socket);
  }
  cu::Address array() override { return block.address(); }
  void hand_over() override {}

  Block block;
};

// A worker whose array lies in ordinary cuMemAlloc memory.
struct CopyingWorker : Worker {
  CopyingWorker(Process &owner, size_t bytes) : process(owner), size_bytes(bytes), own(bytes) {}
  cu::Address array() override { return own.address(); }

  Process &process;
  size_t size_bytes;
  DeviceMemory own;
};

struct VmmWorker : CopyingWorker {
  VmmWorker(Process &owner, size_t bytes, unsigned, int socket) : CopyingWorker(owner, bytes), block(bytes) {
    block.send(socket);
  }
  void hand_over() override { process.gpu.copy(block.address(), own.address(), size_bytes); }

  Block block;
};

struct PinnedWorker : CopyingWorker {
  PinnedWorker(Process &owner, size_t bytes, unsigned worker, int)
      : CopyingWorker(owner, bytes), pin(owner.shared + worker * bytes, bytes) {}
  void hand_over() override { process.gpu.download(pin.host(), own.address(), size_bytes); }

  Pin pin;
};

struct FloorReader : Reader {
  FloorReader(Process &process, size_t bytes, const Team &workers)
      : gpu(process.gpu), size_bytes(bytes), team(workers) {}
  void sum(cu::Address target) override {
    team.wait();
    gpu.sum(target, size_bytes, sources);
  }

  const Gpu &gpu;
  size_t size_bytes;
  const Team &team;
  Sources sources{};
};

struct VmmReader : FloorReader {
  VmmReader(Process &process, size_t bytes, const Team &workers) : FloorReader(process, bytes, workers) {
    for (unsigned k = 0; k < worker_count; ++k)
      sources.addresses[k] = blocks.emplace_back(bytes, receive_descriptor(team.socket(k))).address();
  }

  std::deque<Block> blocks;
};

// Its kernel reads host memory in place.
struct PinnedReader : FloorReader {
  PinnedReader(Process &process, size_t bytes, const Team &workers)
      : FloorReader(process, bytes, workers), pin(process.shared, worker_count * bytes) {
    for (unsigned k = 0; k < worker_count; ++k)
      sources.addresses[k] = pin.address() + k * bytes;
  }

  Pin pin;
};

const Names &part_names() {
  static const Names names("part", worker_count);
  return names;
}

struct PublishingWorker : Worker {
  PublishingWorker(Process &process, size_t size_bytes, unsigned worker, int)
      : name(part_names()[worker]), buffer(allocate(process.space(), f32_array(0, size_bytes))) {}
  cu::Address array() override {
    if (published)
      require(gpuferry_reclaim(buffer.get(), &defaults));
    published = false;
    return address_of(buffer);
  }
  void hand_over() override {
    require(gpuferry_publish(buffer.get(), name, &defaults, nullptr));
    published = true;
  }

  const char *name;
  Buffer buffer;
  gpuferry_options defaults = options();
  bool published = false;
};

struct ExportingWorker : CopyingWorker {
  ExportingWorker(Process &owner, size_t bytes, unsigned worker, int)
      : CopyingWorker(owner, bytes), name(part_names()[worker]), space(owner.space().get()),
        source(f32_array(own.address(), bytes)) {}
  void hand_over() override { require(gpuferry_export(space, name, &source, &defaults, nullptr)); }

  const char *name;
  gpuferry_space *space;
  gpuferry_array source;
  gpuferry_options defaults = options();
};

// It looks at no flag: the library waits for the names.
struct ReducingReader : Reader {
  ReducingReader(Process &process, size_t size_bytes, const Team &)
      : space(process.space().get()), result(f32_array(0, size_bytes)) {
    releasing.timeout_ms = 5'000;
    for (unsigned k = 0; k < worker_count; ++k) // what a failed round has left
      require(gpuferry_release(space, part_names()[k]));
  }
  void sum(cu::Address target) override {
    result.data = cu::pointer(target);
    require(gpuferry_reduce(space, GPUFERRY_SUM, part_names().data(), worker_count, &result, &releasing));
  }

  gpuferry_space *space;
  gpuferry_array result;
  gpuferry_options releasing = options(GPUFERRY_RELEASE);
};

// It stays busy, as the workers do, for long enough that the keeper goes to sleep.
struct PausingReader : ReducingReader {
  using ReducingReader::ReducingReader;
  void get_ready() override {
    for (const double end_us = now_us() + 10e3; now_us() < end_us;) {
    }
  }
};

template <class WorkerSide, class ReaderSide>
Way way(const char *name, size_t largest_bytes = std::numeric_limits<size_t>::max()) {
  return {name, std::is_same_v<ReaderSide, ReducingReader>, largest_bytes,
          [](Process &process, size_t size_bytes, unsigned worker, int socket) -> std::unique_ptr<Worker> {
            return std::make_unique<WorkerSide>(process, size_bytes, worker, socket);
          },
          [](Process &process, size_t size_bytes, const Team &team) -> std::unique_ptr<Reader> {
            return std::make_unique<ReaderSide>(process, size_bytes, team);
          }};
}

} // namespace

const std::vector<Way> &ways() {
  static const std::vector<Way> all = {
      way<InPlaceWorker, VmmReader>("floor"),
      way<PublishingWorker, ReducingReader>("gpuferry"),
      way<PublishingWorker, PausingReader>("gpuferry_after_pause", mib),
      way<VmmWorker, VmmReader>("floor_copy_vmm"),
      way<PinnedWorker, PinnedReader>("floor_copy_pinned", largest_pinned_bytes),
      way<ExportingWorker, ReducingReader>("gpuferry_copy"),
  };
  return all;
}

} // namespace bench
