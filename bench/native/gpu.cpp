// Runs the benchmarks' own kernels, or in a rehearsal does their work on the host: the simulated driver
// knows only the library's kernels.
#include "gpu.hpp"

#include <filesystem>
#include <fstream>
#include <iterator>

namespace bench {
namespace {

constexpr unsigned block_threads = 256;

unsigned float_count(size_t size_bytes) { return static_cast<unsigned>(size_bytes / sizeof(float)); }

cu::Module load_kernels(std::filesystem::path path) {
  if (path.empty())
    path = std::filesystem::read_symlink("/proc/self/exe").replace_extension("ptx");
  std::ifstream file(path);
  if (!file)
    throw std::runtime_error(path.string() + " is missing: install nvcc or clang and configure again");
  const std::string ptx{std::istreambuf_iterator<char>(file), {}};
  cu::Module module = nullptr;
  cu::driver().cuModuleLoadData(&module, ptx.c_str());
  return module;
}

std::vector<float> fetch(cu::Address values, size_t size_bytes) {
  std::vector<float> result(float_count(size_bytes));
  cu::driver().cuMemcpy(cu::address(result.data()), values, size_bytes);
  return result;
}

void store(cu::Address target, const std::vector<float> &values) {
  cu::driver().cuMemcpyHtoD(target, values.data(), values.size() * sizeof(float));
  cu::driver().cuCtxSynchronize();
}

} // namespace

size_t pinned_bytes() {
  constexpr unsigned memory_type_host = 1;
  std::ifstream maps("/proc/self/maps");
  size_t total_bytes = 0;
  for (std::string line; std::getline(maps, line);) {
    if (line.compare(line.find(' '), 3, " rw") != 0) // an address on the device for the same pages
      continue;
    const cu::Address start = std::stoull(line, nullptr, 16);
    const cu::Address end = std::stoull(line.substr(line.find('-') + 1), nullptr, 16);
    // A ring may begin with a header that is not pinned, so the middle counts too.
    for (const cu::Address probe : {start, start + (end - start) / 2}) {
      unsigned type = 0;
      if (cu::driver().cuPointerGetAttribute.status(&type, cu::pointer_memory_type, probe) == cu::success &&
          type == memory_type_host) {
        total_bytes += end - start;
        break;
      }
    }
  }
  return total_bytes;
}

Gpu::Gpu(const Settings &settings) : rehearsal_(settings.rehearsal) {
  const cu::Driver &driver = cu::driver();
  context_ = cu::use_device(0);
  driver.cuStreamCreate(&stream_, cu::stream_non_blocking);
  driver.cuStreamCreate(&computing_stream_, cu::stream_non_blocking);
  driver.cuEventCreate(&event_, cu::event_disable_timing);
  driver.cuMemAlloc(&wrong_, sizeof(unsigned));
  if (!rehearsal_) {
    const cu::Module module = load_kernels(settings.kernels);
    driver.cuModuleGetFunction(&fill_, module, "fill");
    driver.cuModuleGetFunction(&compute_, module, "compute");
    driver.cuModuleGetFunction(&check_, module, "check");
    driver.cuModuleGetFunction(&sum_, module, "sum");
    driver.cuModuleGetFunction(&sum_two_, module, "sum_two");
    driver.cuModuleGetFunction(&add_, module, "add");
  }

  const DeviceMemory probe(kib);
  fill(probe.address(), kib, 1);
  if (!matches(probe.address(), kib, 1, 1, Grain::fine) || matches(probe.address(), kib, 2, 1, Grain::fine))
    throw std::runtime_error("the benchmark's check can't tell right values from wrong ones");
}

void Gpu::fill(cu::Address values, size_t size_bytes, unsigned seed) const {
  unsigned count = float_count(size_bytes);
  if (rehearsal_) {
    std::vector<float> host(count);
    for (unsigned i = 0; i < count; ++i)
      host[i] = random_value(seed, i);
    return store(values, host);
  }
  void *parameters[] = {&values, &count, &seed};
  launch(fill_, count, parameters);
}

void Gpu::check(cu::Address values, size_t size_bytes, unsigned first_seed, unsigned seed_count,
                Grain grain) const {
  if (!matches(values, size_bytes, first_seed, seed_count, grain))
    throw std::runtime_error("the result is wrong");
}

bool Gpu::matches(cu::Address values, size_t size_bytes, unsigned first_seed, unsigned seed_count,
                  Grain grain) const {
  unsigned count = float_count(size_bytes);
  if (rehearsal_) {
    const std::vector<float> host = fetch(values, size_bytes);
    for (unsigned i = 0; i < count; ++i)
      if (host[i] != expected_sum(first_seed, seed_count, i, grain))
        return false;
    return true;
  }
  cu::Address flag = wrong_;
  cu::driver().cuMemsetD32Async(flag, 0, 1, stream_);
  void *parameters[] = {&values, &count, &first_seed, &seed_count, &grain, &flag};
  launch(check_, count, parameters);
  unsigned wrong = 1;
  download(&wrong, flag, sizeof wrong);
  return wrong == 0;
}

void Gpu::start_computing(cu::Address values, size_t size_bytes, unsigned seed, unsigned steps) const {
  if (rehearsal_) {
    std::vector<float> host(float_count(size_bytes));
    for (unsigned i = 0; i < host.size(); ++i)
      host[i] = random_value(seed, i, Grain::coarse);
    // The driver reads pageable memory before it returns, and leaves the copy queued.
    return cu::driver().cuMemcpyHtoDAsync(values, host.data(), size_bytes, computing_stream_);
  }
  unsigned count = float_count(size_bytes) / 4;
  void *parameters[] = {&values, &count, &seed, &steps};
  cu::driver().cuLaunchKernel(compute_, compute_blocks, 1, 1, block_threads, 1, 1, 0, computing_stream_,
                              parameters, nullptr);
}

void Gpu::follow_context() const {
  if (!cu::driver().cuCtxRecordEvent)
    return cu::driver().cuCtxSynchronize();
  cu::driver().cuCtxRecordEvent(context_, event_);
  cu::driver().cuStreamWaitEvent(stream_, event_, 0);
}

void Gpu::sum(cu::Address target, size_t size_bytes, Sources sources, unsigned source_count) const {
  if (rehearsal_) {
    std::vector<float> result(float_count(size_bytes));
    for (unsigned k = 0; k < source_count; ++k) {
      const std::vector<float> part = fetch(sources.addresses[k], size_bytes);
      for (size_t i = 0; i < result.size(); ++i)
        result[i] += part[i];
    }
    return store(target, result);
  }
  unsigned count = float_count(size_bytes) / 4;
  void *parameters[] = {&target, &count, &sources};
  launch(source_count == 2 ? sum_two_ : sum_, count, parameters);
}

void Gpu::add(cu::Address target, cu::Address source, size_t size_bytes) const {
  if (rehearsal_) {
    cu::driver().cuStreamSynchronize(stream_);
    std::vector<float> result = fetch(target, size_bytes);
    const std::vector<float> part = fetch(source, size_bytes);
    for (size_t i = 0; i < result.size(); ++i)
      result[i] += part[i];
    return store(target, result);
  }
  unsigned count = float_count(size_bytes) / 4;
  void *parameters[] = {&target, &count, &source};
  launch(add_, count, parameters);
}

void Gpu::copy(cu::Address target, cu::Address source, size_t size_bytes) const {
  cu::driver().cuMemcpyDtoDAsync(target, source, size_bytes, stream_);
  cu::driver().cuStreamSynchronize(stream_);
}

void Gpu::download(void *target, cu::Address source, size_t size_bytes) const {
  cu::driver().cuMemcpyDtoHAsync(target, source, size_bytes, stream_);
  cu::driver().cuStreamSynchronize(stream_);
}

void Gpu::upload(cu::Address target, const void *source, size_t size_bytes) const {
  cu::driver().cuMemcpyHtoDAsync(target, source, size_bytes, stream_);
  cu::driver().cuStreamSynchronize(stream_);
}

void Gpu::poison(cu::Address target, size_t size_bytes) const {
  cu::driver().cuMemsetD8Async(target, 0xff, size_bytes, stream_);
  cu::driver().cuStreamSynchronize(stream_);
}

void Gpu::launch(cu::Function kernel, unsigned thread_count, void **parameters) const {
  const unsigned grid = (thread_count + block_threads - 1) / block_threads;
  cu::driver().cuLaunchKernel(kernel, grid, 1, 1, block_threads, 1, 1, 0, stream_, parameters, nullptr);
  cu::driver().cuStreamSynchronize(stream_);
}

} // namespace bench
