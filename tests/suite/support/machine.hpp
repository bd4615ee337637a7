// Sets up a test's simulated machine, and reads what was asked of its driver. See tests/sim/README.md.
#pragma once

#include "harness.hpp"

#include <set>

// Settings without their GPUFERRY_SIM_ prefix. They reach this process if it hasn't called the driver yet.
void simulate(const Environment &settings);
void fail_driver_calls(const std::string &rules); // in this process, from now on

Environment seeing(const std::string &devices); // a worker's CUDA_VISIBLE_DEVICES

struct DriverCall {
  Pid pid;
  std::string name;
  int result, gpu;
  uint64_t bytes, pinned_bytes;
};
std::vector<DriverCall> driver_calls();               // in order within each process
size_t count_calls(Pid pid, const std::string &name); // pid 0: of any process
size_t mapped_blocks(Pid pid);                        // now
uint64_t most_pinned_bytes(Pid pid);

using Gpus = std::set<int>;
Gpus gpus_with_a_context(Pid pid); // by the machine's numbers
void check_peer_access_was_never_enabled();
