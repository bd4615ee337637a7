// machine.hpp.
#include "machine.hpp"

#include "driver.hpp"

#include <algorithm>
#include <filesystem>
#include <sstream>

namespace {

// Whole lines only, each between two line breaks.
std::string call_logs() {
  std::string lines = "\n";
  std::error_code no_folder_yet;
  for (const auto &entry :
       std::filesystem::directory_iterator(std::filesystem::u8path(scratch("machine")), no_folder_yet)) {
    const std::string log = entry.path().extension() == ".log" ? read_file(entry.path().u8string()) : "";
    lines.append(log, 0, log.rfind('\n') + 1);
  }
  return lines;
}

} // namespace

void simulate(const Environment &settings) {
  for (const auto &[name, value] : settings)
    set_environment("GPUFERRY_SIM_" + name, value);
}

void fail_driver_calls(const std::string &rules) {
  const auto fail = reinterpret_cast<void (*)(const char *)>(cu::find_symbol("gpuferry_sim_fail"));
  if (!fail)
    throw std::logic_error("this is not the simulated driver");
  fail(rules.c_str());
}

Environment seeing(const std::string &devices) { return {{"CUDA_VISIBLE_DEVICES", devices}}; }

std::vector<DriverCall> driver_calls() {
  std::vector<DriverCall> calls;
  std::istringstream log(call_logs());
  for (DriverCall call{};
       log >> call.pid >> call.name >> call.result >> call.gpu >> call.bytes >> call.pinned_bytes;)
    calls.push_back(call);
  return calls;
}

size_t count_calls(Pid pid, const std::string &name) {
  return occurrences(call_logs(), (pid == 0 ? "" : "\n" + std::to_string(pid)) + " " + name + " ");
}

size_t mapped_blocks(Pid pid) { return count_calls(pid, "cuMemMap") - count_calls(pid, "cuMemUnmap"); }

uint64_t most_pinned_bytes(Pid pid) {
  uint64_t most = 0;
  for (const DriverCall &call : driver_calls())
    if (call.pid == pid)
      most = std::max(most, call.pinned_bytes);
  return most;
}

Gpus gpus_with_a_context(Pid pid) {
  Gpus gpus;
  for (const DriverCall &call : driver_calls())
    if (call.pid == pid && call.name == "context")
      gpus.insert(call.gpu);
  return gpus;
}

void check_peer_access_was_never_enabled() {
  REQUIRE(count_calls(0, "context") > 0); // or the log isn't being kept
  CHECK(count_calls(0, "cuCtxEnablePeerAccess") == 0);
  CHECK(count_calls(0, "peer-enabled") == 0);
}
