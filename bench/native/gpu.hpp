// GPU 0 through bare driver calls: memory, and the benchmarks' own kernels.
#pragma once

#include "bench.hpp"
#include "driver.hpp"
#include "values.hpp"

namespace bench {

class DeviceMemory {
public:
  explicit DeviceMemory(size_t size_bytes) { cu::driver().cuMemAlloc(&address_, size_bytes); }
  ~DeviceMemory() { cu::driver().cuMemFree.status(address_); }
  DeviceMemory(const DeviceMemory &) = delete;
  DeviceMemory &operator=(const DeviceMemory &) = delete;

  cu::Address address() const { return address_; }

private:
  cu::Address address_ = 0;
};

// The size of this process's mappings that the driver knows as pinned host memory.
size_t pinned_bytes();

// Starts CUDA. Every function's work is complete when it returns, unless it says otherwise.
class Gpu {
public:
  explicit Gpu(const Settings &settings);

  void fill(cu::Address values, size_t size_bytes, unsigned seed) const;
  // Throws unless `values` is exactly the sum of the fills with these consecutive seeds.
  void check(cu::Address values, size_t size_bytes, unsigned first_seed, unsigned seed_count,
             Grain grain = Grain::fine) const;
  // Queues the loop's arithmetic, which ends by writing coarse values, on a stream of its own. It doesn't
  // wait.
  void start_computing(cu::Address values, size_t size_bytes, unsigned seed, unsigned steps) const;
  // Has the arithmetic queued on this stream instead.
  void compute_on(cu::Stream stream) { computing_stream_ = stream; }
  // Puts the next copy or add behind all work of the context. It waits only without cuCtxRecordEvent.
  void follow_context() const;
  // Of `worker_count` sources, or of 2.
  void sum(cu::Address target, size_t size_bytes, Sources sources,
           unsigned source_count = worker_count) const;
  void add(cu::Address target, cu::Address source, size_t size_bytes) const;
  void copy(cu::Address target, cu::Address source, size_t size_bytes) const;
  void download(void *target, cu::Address source, size_t size_bytes) const;
  void upload(cu::Address target, const void *source, size_t size_bytes) const;
  // Writes NaNs, so that a result can't pass its check by being left over.
  void poison(cu::Address target, size_t size_bytes) const;

private:
  bool matches(cu::Address values, size_t size_bytes, unsigned first_seed, unsigned seed_count,
               Grain grain) const;
  void launch(cu::Function kernel, unsigned thread_count, void **parameters) const;

  bool rehearsal_;
  cu::Context context_ = nullptr;
  cu::Stream stream_ = nullptr, computing_stream_ = nullptr;
  cu::Event event_ = nullptr;
  cu::Address wrong_ = 0;
  cu::Function fill_ = nullptr, compute_ = nullptr, check_ = nullptr, sum_ = nullptr, sum_two_ = nullptr,
               add_ = nullptr;
};

} // namespace bench
