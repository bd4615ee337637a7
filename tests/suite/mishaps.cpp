// A failure is called by its right name, and costs no more than it must.
#include "support/ranges.hpp"
#include "support/suite.hpp"

#include <filesystem>

PROMISE(driver_that_cannot_start_means_no_gpu_and_not_a_fork, "sim") {
  simulate({{"FAIL", "cuInit=3"}}); // NOT_INITIALIZED, which a forked child gets too
  int32_t count = -1;
  MUST(gpuferry_device_count(&count));
  CHECK(count == 0);
  const gpuferry_array like = small.at(nullptr, 0);
  gpuferry_buffer *buffer = nullptr;
  REFUSED(gpuferry_alloc(space(), &like, nullptr, &buffer), NO_GPU, "cuInit");
}

PROMISE(one_passing_failure_does_not_turn_vmm_off, "sim") {
  fail_driver_calls("cuMemExportToShareableHandle@1=304"); // OPERATING_SYSTEM
  SAME(get(put(large)), large);
  REQUIRE(gpuferry_last_routes() == by_host);
  SAME(get(put(large)), large);
  CHECK(gpuferry_last_routes() == mapped);
}

PROMISE(failed_question_about_a_gpu_leaves_no_wrong_fact, "sim") {
  simulate({{"MIG", "2"}});
  gpuferry_device_facts facts{};
  for (const char *call : {"cuDeviceGetUuid_v2", "cuDeviceGetAttribute"}) {
    fail_driver_calls(call + std::string("@1"));
    REFUSED(gpuferry_inspect_device(0, &facts), CUDA_ERROR, call);
  }
  MUST(gpuferry_inspect_device(0, &facts));
  CHECK(mentions(facts.uuid, "MIG-b0b0"));
  CHECK((facts.features & GPUFERRY_DEVICE_VMM) != 0);
}

PROMISE(failure_to_open_a_gpu_or_to_find_a_kernel_leaves_nothing, "sim") {
  const Array target(small, 0);
  const Words keys = {put_from(GPUFERRY_HOST, small), put_from(GPUFERRY_HOST, small)};
  for (const auto &[failing, undoing] :
       {std::pair{"cuPointerGetAttribute", "cuMemFree_v2"}, {"cuModuleGetFunction", "cuModuleUnload"}}) {
    fail_driver_calls(failing);
    REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 2, target, nullptr), CUDA_ERROR, failing);
    CHECK(count_calls(own_pid(), undoing) == 1);
  }
  fail_driver_calls("");
}

PROMISE(memory_stays_mapped_until_it_has_been_unpinned, "sim") {
  const Buffer buffer = Buffer::allocate(small, GPUFERRY_HOST);
  const Array source(small, 0), target(small, 0);
  for (const char *rule : {"cuMemHostUnregister", "cuCtxPushCurrent_v2"}) {
    INFO(std::string(rule));
    Window window(buffer);
    fail_driver_calls(rule);
    window.close();
    fail_driver_calls("");
    REQUIRE(driver_calls().back().pinned_bytes > 0);
    MUST(gpuferry_copy(target, source, nullptr));
    CHECK(driver_calls().back().pinned_bytes == 0);
  }
}

PROMISE(earlier_gpu_fault_is_not_called_a_bad_pointer, "sim") {
  const Array array(small, 0, 0, Memory::vmm); // whose check asks for its mapped range
  const std::string ticket = put(small);
  fail_driver_calls("cuMemGetAddressRange_v2=700,cuCtxSynchronize=700"); // as after a kernel's fault
  REFUSED(gpuferry_export(space(), nullptr, array, nullptr, nullptr), CUDA_ERROR, "ILLEGAL_ADDRESS");
  REFUSED(gpuferry_read(space(), ticket.c_str(), array, nullptr), CUDA_ERROR, "ILLEGAL_ADDRESS");
  fail_driver_calls("");
}

PROMISE(failed_query_is_not_taken_for_a_reset, "sim") {
  simulate({{"VMM", "off"}}); // so that a reset would end the buffer
  const Buffer buffer = Buffer::allocate(small);
  buffer.fill(small);
  fail_driver_calls("cuPointerGetAttribute");
  buffer.view();
  fail_driver_calls("");
  const std::vector<DriverCall> calls = driver_calls();
  REQUIRE(std::any_of(calls.begin(), calls.end(), [](const DriverCall &call) { return call.result == 999; }));
  SAME(get(buffer.publish()), small);
}

PROMISE(block_that_cannot_be_imported_is_staged, "sim") {
  const std::string ticket = Worker().put(large);
  fail_driver_calls("cuMemImportFromShareableHandle=2"); // OUT_OF_MEMORY
  SAME(get(ticket), large);
  CHECK(gpuferry_last_routes() == staged);
}

PROMISE(loan_that_cannot_be_opened_is_staged, "sim linux") {
  Worker lender;
  const std::string ticket = lender.call(hold_loan, small, 0, 0);
  for (const char *rule : {"cuIpcOpenMemHandle_v2=2", "cuIpcOpenMemHandle_v2"}) {
    fail_driver_calls(rule);
    SAME(get(ticket), small);
    CHECK(gpuferry_last_routes() == staged);
  }
}

PROMISE(closing_a_loan_after_its_keeper_died_warns_of_readers, "sim gpu linux") {
  const Array memory(small, 0);
  Buffer loan = Buffer::lend(memory.filled());
  Worker reader;
  reader.call(hold_import, loan.publish(), 0, {});
  kill_process(the_keeper());
  REFUSED(loan.close(Options().timeout(patience)), KEEPER_LOST, "keeper", "readers");
  reader.call(check_held, small);
}

PROMISE(lender_cannot_read_its_own_loan_after_a_reset, "sim gpu linux") {
  const std::string ticket = hold_loan(small, 0, 0);
  reset_device(0);
  const Array newcomer(small.seeded(2), 0), target(small, 0); // one may be given the loan's address
  newcomer.filled();
  REFUSED(gpuferry_read(space(), ticket.c_str(), target, nullptr), DEVICE_RESET, "reset");
}

PROMISE(interrupted_demo_leaves_nothing, "host sim") {
  simulate({{"COPY_DELAY_MS", "100"}});
  Process demo(gpuferry_command({"demo", "--space=" + space_name(), "--workers", "2", "--mib",
                                 backend() == Backend::host ? "128" : "1"}));
  // Until the demo's keeper listens, opening the space must fail rather than start another.
  set_environment("GPUFERRY_KEEPER", scratch("no such keeper"));
  gpuferry_space *opened = nullptr;
  EVENTUALLY(gpuferry_open(nullptr, &opened) == GPUFERRY_OK);
  EVENTUALLY(!listed_tickets().empty());
  freeze_process(demo.pid()); // the sum takes it a while
  REQUIRE_FALSE(listed_tickets().empty());
  gpuferry_close(opened);
  close_space();
  demo.kill();
  EVENTUALLY(keepers().empty() && stagers().empty());
}

#ifndef _WIN32
PROMISE(keeper_that_is_killed_while_it_starts_is_started_again, "host linux") {
  const std::string script = scratch("keeper"), mark = scratch("tried");
  write_file(script, "#!/bin/sh\nmkdir '" + mark +
                         "' 2>/dev/null && kill -KILL $$\nexec '" GPUFERRY_COMMAND "' \"$@\"\n");
  std::filesystem::permissions(script, std::filesystem::perms::owner_all);
  set_environment("GPUFERRY_KEEPER", script);
  SAME(get(put(small)), small);
  CHECK(std::filesystem::exists(mark));
}
#endif
