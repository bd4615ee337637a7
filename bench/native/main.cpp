// Runs one native part of the benchmark, for bench/run: gpuferry_bench PART SPACE [--rehearse]
#include "ferry.hpp"

#include <map>

namespace {

bool describe_machine(const bench::Settings &) {
  gpuferry_device_facts facts{};
  bench::require(gpuferry_inspect_device(0, &facts));
  int version = 0;
  cu::driver().cuDriverGetVersion(&version);
  bench::Record("machine")
      .text("gpu", facts.name)
      .integer("gpu_memory_bytes", facts.memory_bytes)
      .text("cuda", std::to_string(version / 1000) + "." + std::to_string(version % 1000 / 10))
      .text("gpuferry", gpuferry_version())
      .print();
  return true;
}

} // namespace

int main(int argc, char **argv) {
  const std::map<std::string, bool (*)(const bench::Settings &)> parts = {
      {"machine", describe_machine},
      {"rounds", bench::time_rounds},
      {"blocks", bench::mark_rounds},
      {"trees", bench::time_trees},
      {"fused", bench::time_fused},
      {"first-call", bench::time_first_call},
      {"staged", bench::time_staged},
      {"accumulate", bench::time_accumulate},
      {"scatter", bench::time_scatter},
      {"window", bench::time_window},
      {"host-sum", bench::time_host_sum},
      {"cluster", bench::time_cluster},
      {"queue", bench::time_queue},
      {"scale", bench::time_scale},
      {"loop", bench::time_loop},
      {"loop-groups", bench::time_groups_loop},
      {"groups-staged", bench::time_groups_staged},
      {"groups-host", bench::time_groups_host},
  };
  const std::vector<std::string> words(argv + 1, argv + argc);
  const bool rehearsal = words.size() == 3 && words[2] == "--rehearse";
  const auto part = words.size() == 2 || rehearsal ? parts.find(words[0]) : parts.end();
  if (part == parts.end()) {
    std::fputs("usage: gpuferry_bench PART SPACE [--rehearse]\nbench/run runs this program.\n", stderr);
    return 2;
  }
  bool succeeded = false;
  bench::attempt(part->first, [&] { succeeded = part->second({words[1], rehearsal}); });
  return succeeded ? 0 : 1;
}
