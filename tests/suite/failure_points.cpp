// For each public call, a fresh process has its first call to the driver or the system fail, another its
// second, and so on. The call must give the right result or a clean error, the next must work as if nothing
// had happened, and nothing may be left behind.
#include "support/scenarios.hpp"
#include "support/suite.hpp"

#include <filesystem>
#include <iostream>

#include <dlfcn.h>

namespace {

struct Fault {
  const char *name;
  int driver_code; // 0 for the system
};
constexpr Fault system_fault{"system", 0}, driver_fault{"driver", 999}, memory_fault{"GPU memory", 2};

struct Verdict {
  bool was_reached = false;
  gpuferry_status status = GPUFERRY_OK;
  uint32_t routes = 0; // the last, at the end of the scenario
};

size_t descriptors_allowed = 0;

// Makes `call` with its `point`th call failing, and says whether it got that far.
bool with_fault(int driver_code, long point, const std::function<void()> &call) {
  if (driver_code == 0) {
    auto *fail = reinterpret_cast<const char *(*)(long)>(dlsym(RTLD_DEFAULT, "fail_system_call"));
    REQUIRE((fail != nullptr));
    fail(point);
    call();
    const char *refused = fail(0);
    // Random numbers come from a file from then on.
    descriptors_allowed += refused && refused == std::string("getrandom");
    return refused != nullptr;
  }
  auto *calls = reinterpret_cast<uint64_t (*)(const char *)>(cu::find_symbol("gpuferry_sim_calls"));
  fail_driver_calls("*@" + std::to_string(point) + "=" + std::to_string(driver_code));
  const uint64_t before = calls("*");
  call();
  fail_driver_calls("");
  return calls("*") - before >= static_cast<uint64_t>(point);
}

// In the worker. Point 0 fails nothing.
Verdict run_scenario(size_t index, int driver_code, long point) {
  Verdict outcome;
  scenarios()[index].run([&](const auto &call, const auto &unharmed) {
    if (point == 0)
      MUST(call());
    else
      outcome.was_reached = with_fault(driver_code, point, [&] { outcome.status = call(); });
    if (outcome.status == GPUFERRY_OK)
      return true;
    const std::string message = gpuferry_last_error();
    INFO(std::string(gpuferry_status_name(outcome.status)), ": ", message);
    const std::set<gpuferry_status> of_the_driver = {GPUFERRY_CUDA_ERROR,  GPUFERRY_OUT_OF_MEMORY,
                                                     GPUFERRY_NO_GPU,      GPUFERRY_NO_ROUTE,
                                                     GPUFERRY_BAD_POINTER, GPUFERRY_PEER_LOST},
                                    of_the_system = {GPUFERRY_SYSTEM_ERROR, GPUFERRY_OUT_OF_MEMORY,
                                                     GPUFERRY_LIMIT, GPUFERRY_PEER_LOST};
    REQUIRE(outcome.was_reached);
    REQUIRE((driver_code == 0 ? of_the_system : of_the_driver).count(outcome.status) == 1);
    REQUIRE_FALSE(message.empty());
    if (!unharmed())
      return false;
    MUST(call());
    return true;
  });
  outcome.routes = gpuferry_last_routes();
  return outcome;
}

// Every call starts CUDA in the same way, so only the calls about devices are left to do it.
void start_worker(size_t index) {
  if (backend() == Backend::sim) {
    fail_driver_calls(""); // which opens the driver's log
    if (!mentions(scenarios()[index].name, "device"))
      MUST(gpuferry_device_count(nullptr));
  }
  descriptors_allowed = descriptor_count(own_pid());
}

// Memory that is kept for the next call goes back when a GPU runs short.
void empty_caches() {
  if (backend() != Backend::sim)
    return;
  fail_driver_calls("cuMemCreate@1=2");
  gpuferry_buffer *buffer = nullptr;
  const gpuferry_status status = gpuferry_alloc(space(), Array(small, 0), writable, &buffer);
  CHECK(Buffer(buffer).close() == GPUFERRY_OK);
  CHECK((status == GPUFERRY_OK || status == GPUFERRY_OUT_OF_MEMORY));
  fail_driver_calls("");
}

bool holds_nothing() {
  if (backend() == Backend::sim) { // what could not be done at once is done by the next call on the GPU
    const Array source({GPUFERRY_U8, {1}}, 0), target({GPUFERRY_U8, {1}}, 0);
    MUST(gpuferry_copy(target, source, nullptr));
  }
  return shared_memory_bytes(own_pid()) == 0 && descriptor_count(own_pid()) <= descriptors_allowed;
}

// What the driver gives out, and the call that gives it back.
const std::map<std::string, std::string> given_back_by = {{"cuCtxPushCurrent_v2", "cuCtxPopCurrent_v2"},
                                                          {"cuIpcOpenMemHandle_v2", "cuIpcCloseMemHandle"},
                                                          {"cuMemAddressReserve", "cuMemAddressFree"},
                                                          {"cuMemAlloc_v2", "cuMemFree_v2"},
                                                          {"cuMemCreate", "cuMemRelease"},
                                                          {"cuMemHostRegister_v2", "cuMemHostUnregister"},
                                                          {"cuMemImportFromShareableHandle", "cuMemRelease"},
                                                          {"cuMemMap", "cuMemUnmap"},
                                                          {"cuModuleLoadData", "cuModuleUnload"}};

// Empty if a process has given the driver everything back, apart from what a context keeps. A failure to
// give something back is the one failure that may leave it behind.
std::string driver_leaks(Pid pid, int driver_code) {
  std::map<std::string, int> owed;
  for (const DriverCall &call : driver_calls()) {
    if (call.pid != pid)
      continue;
    const auto taken = given_back_by.find(call.name);
    if (call.result == 0 && taken != given_back_by.end())
      ++owed[taken->second];
    else if (call.result == 0 && call.name == "context")
      --owed["cuMemFree_v2"]; // its sentinel
    else if (call.result == 0 && call.name == "cuModuleGetFunction")
      --owed["cuModuleUnload"];
    else if (call.result == 0 || call.result == driver_code)
      --owed[call.name];
    if (call.result == driver_code && call.name == "cuMemUnmap")
      --owed["cuMemAddressFree"];
  }
  std::string leaks;
  for (const auto &[name, count] : owed)
    if (count > 0)
      leaks += name + " ";
  return leaks;
}

class Trials {
public:
  Trials() {
    if (is_sanitized)
      skip("a sanitizer must be the first to wrap the C library");
    simulate({{"GPUS", "3"}, {"PEER", "0>1"}});
    for (const auto &[name, device, spec] : offers()) {
      const bool is_loan = name == std::string("loan");
      buffers_.push_back(is_loan ? Buffer::lend(lent_.emplace(spec, device))
                                 : Buffer::allocate(spec, device));
      buffers_.back().fill(spec);
    }
  }

  // Tries every `stride`th point of each scenario.
  void run(const Fault &fault, long stride) {
    std::map<std::string, size_t> outcomes;
    for (size_t index = 0; index < scenarios().size(); ++index) {
      const Scenario &scenario = scenarios()[index];
      if (scenario.needs_gpu && backend() == Backend::host)
        continue;
      INFO(std::string(scenario.name));
      std::optional<uint32_t> routes;
      for (long point = 1 + static_cast<long>(index) % stride;; point += stride) {
        INFO("with call ", point, " to the ", std::string(fault.driver_code ? "driver" : "system"),
             " failing");
        const auto [failing, next] = trial(index, fault, point);
        // A failure may make a call take another route, but not the calls after it.
        CHECK(next.routes == routes.value_or(next.routes));
        routes = next.routes;
        if (!failing.was_reached)
          break;
        ++outcomes[gpuferry_status_name(failing.status)];
      }
    }
    std::cout << fault.name << " failures gave:";
    for (const auto &[status, count] : outcomes)
      std::cout << " " << status << " " << count;
    std::cout << std::endl;
    CHECK(outcomes.size() > 1);
  }

private:
  std::pair<Verdict, Verdict> trial(size_t index, const Fault &fault, long point) {
    if (backend() == Backend::sim)
      std::filesystem::resize_file(scratch("machine/calls.log"), 0);
    Worker worker(Environment{{"LD_PRELOAD", GPUFERRY_FAILING_SYSTEM}});
    worker.call(start_worker, index);
    const Verdict failing = round(worker, index, fault, point), next = round(worker, index, fault, 0);
    worker.call(+[] {
      empty_caches();
      close_space();
      EVENTUALLY(holds_nothing());
    });
    // The sweeper may be the one that is ending the session.
    std::string leaks;
    eventually([&] { return (leaks = driver_leaks(worker.pid(), fault.driver_code)).empty(); });
    CHECK(leaks == "");
    return {failing, next};
  }

  // The worker is still connected when its holds must have ended.
  Verdict round(Worker &worker, size_t index, const Fault &fault, long point) {
    for (size_t offer = 0; offer < buffers_.size(); ++offer)
      buffers_[offer].publish(offers()[offer].name);
    const Verdict outcome = worker.call(run_scenario, index, fault.driver_code, point);
    for (size_t offer = 0; offer < buffers_.size(); ++offer) {
      release(offers()[offer].name);
      MUST(gpuferry_reclaim(buffers_[offer], Options().timeout(patience)));
    }
    REQUIRE(listed_tickets().empty());
    return outcome;
  }

  std::optional<Array> lent_;
  std::vector<Buffer> buffers_;
};

} // namespace

PROMISE(sample_of_failed_system_calls_is_survived, "host slow") { Trials().run(system_fault, 3); }

PROMISE(every_failed_system_call_is_survived, "host long") { Trials().run(system_fault, 1); }

PROMISE(sample_of_failed_driver_calls_is_survived, "sim slow") { Trials().run(driver_fault, 11); }

PROMISE(every_failed_driver_call_is_survived, "sim long") { Trials().run(driver_fault, 1); }

PROMISE(every_driver_call_that_lacks_memory_is_survived, "sim long") { Trials().run(memory_fault, 1); }

PROMISE(every_failed_system_call_beside_a_gpu_is_survived, "sim long") { Trials().run(system_fault, 1); }
