// Whatever goes wrong in a cluster, every rank gets an error in time and keeps its exports.
#include "support/ranks.hpp"
#include "support/suite.hpp"

#include <algorithm>
#include <filesystem>

namespace {

const Spec own_spec{GPUFERRY_I32, {40, 30}};
constexpr Milliseconds short_timeout{2000};
constexpr Milliseconds bound = short_timeout + Milliseconds(9000); // with the abort, on a busy machine

void check_sum_works() {
  const Array result(own_spec, 0);
  MUST(reduce_across(GPUFERRY_SUM, {put(own_spec)}, result, patient().flags(GPUFERRY_RELEASE)));
  SAME(result.values(), plain_fold(GPUFERRY_SUM, 0, std::vector<Values>(seat.size, own_spec)));
}

void check_export_remains_and_gpu_works() {
  const OnDevice current(0);
  cu::driver().cuCtxSynchronize();
  SAME(get("own"), own_spec);
}

// A sum that the other rank never finishes. `words` are in its message.
void check_lone_sum_fails(gpuferry_status expected, const std::string &words) {
  const Array result(own_spec, 0);
  const bool may_time_out = expected == GPUFERRY_TIMEOUT || backend() == Backend::gpu;
  const Options options = Options().timeout(may_time_out ? short_timeout : patience).flags(GPUFERRY_RELEASE);
  gpuferry_status status = GPUFERRY_OK;
  const Milliseconds taken = time_of([&] { status = reduce_across(GPUFERRY_SUM, {"own"}, result, options); });
  std::fprintf(stderr, "after %d ms: %s\n", static_cast<int>(taken.count()), gpuferry_last_error());
  // Whether the real NCCL notices a death depends on what it was doing.
  if (backend() == Backend::gpu)
    CHECK((status == GPUFERRY_TIMEOUT || status == GPUFERRY_PEER_LOST));
  else
    refused(status, expected, {words}, "the sum", __FILE__, __LINE__);
  CHECK(taken < bound);
  refused(reduce_across(GPUFERRY_SUM, {"own"}, result), status, {"broken", "close"}, "the next sum", __FILE__,
          __LINE__);
}

void put_own() { put(own_spec, {}, "own"); }

void check_disagreements() {
  const bool is_odd = seat.rank == 1;
  const Array result(own_spec, 0);
  const Options patient_release = patient().flags(GPUFERRY_RELEASE);
  const auto sum_of = [&](const Spec &odd) {
    return reduce_across(GPUFERRY_SUM, {is_odd ? put(odd, {}, "odd") : "own"}, result, patient_release);
  };
  REFUSED(sum_of({GPUFERRY_I32, {30, 40}}), MISMATCH, "rank 1", "30x40", "rank 0", "40x30");
  REFUSED(sum_of({GPUFERRY_F32, {40, 30}}), MISMATCH, "rank 1", "single", "int32");
  REFUSED(sum_of({GPUFERRY_I32, {40, 30}, 1, GPUFERRY_ROW_MAJOR}), MISMATCH, "row-major", "column-major");
  REFUSED(reduce_across(is_odd ? GPUFERRY_MAX : GPUFERRY_SUM, {"own"}, result, patient_release), MISMATCH,
          "rank 1", "max", "sum");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, result, patient_release, is_odd ? 0 : GPUFERRY_ALL_RANKS),
          MISMATCH, "on rank 0", "on all ranks");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, result, patient().flags(is_odd ? GPUFERRY_SATURATE : 0)),
          MISMATCH, "saturating", "wrapping");
  REFUSED(reduce_across(GPUFERRY_SUM, {}, result), INVALID_ARGUMENT, "no rank gave a key");
  // This flag means nothing to a sum.
  MUST(reduce_across(GPUFERRY_SUM, {"own"}, result, patient().flags(is_odd ? GPUFERRY_OMIT_NAN : 0)));
}

void check_one_ranks_mistakes() {
  const bool is_odd = seat.rank == 1;
  const Array result(own_spec, 0), wrong({GPUFERRY_I32, {3}}, 0);
  const Options patient_release = patient().flags(GPUFERRY_RELEASE);
  const auto sum_of = [&](const Words &odd, const Options &options) {
    return reduce_across(GPUFERRY_SUM, is_odd ? odd : Words{"own"}, result,
                         is_odd ? options : patient_release);
  };
  const std::string gone = put(own_spec);
  release(gone);
  REFUSED(sum_of({gone}, patient_release), GONE, "rank 1", "released");
  REFUSED(sum_of({"own", "typo"}, {}), NOT_FOUND, "rank 1", "typo");
  REFUSED(sum_of({"gpuferry:1:cut"}, patient_release), INVALID_ARGUMENT, "rank 1", "garbled");
  REFUSED(sum_of({"own", put({GPUFERRY_I32, {2}})}, patient_release), MISMATCH, "rank 1", "key 2 of 2");
  const std::string float8 = put({GPUFERRY_F8_E5M2, own_spec.shape});
  REFUSED(sum_of({float8}, patient_release), INVALID_ARGUMENT, "rank 1", "float8_e5m2", "wider type");
  MUST(status_of(float8, with_float8));
  release(float8);
  REFUSED(sum_of({"own"}, Options().flags(1U << 30)), INVALID_ARGUMENT, "rank 1", "flag");
  REFUSED(sum_of({"late"}, Options().timeout(2 * short_timeout)), TIMEOUT, "rank 1", "late", "no export");
  REFUSED(reduce_across(is_odd ? 99 : GPUFERRY_SUM, {"own"}, result, patient_release), INVALID_ARGUMENT,
          "rank 1", "99");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, result, patient_release, 2), INVALID_ARGUMENT, "root",
          "0 to 1");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, result, patient_release, -2), INVALID_ARGUMENT, "root");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, nullptr, patient_release, 1), INVALID_ARGUMENT, "rank 1",
          "NULL");
  REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, is_odd ? wrong : result, patient_release), MISMATCH, "rank 1",
          "target");
}

void refuses_to_join(const std::string &id, int rank, int size) {
  const Milliseconds taken = time_of([&] {
    REFUSED(gpuferry_cluster_join(id.c_str(), rank, size, 0, Options().timeout(short_timeout), &seat.cluster),
            TIMEOUT, "not every rank has joined", "2000 ms");
  });
  CHECK(seat.cluster == nullptr);
  CHECK(taken >= short_timeout);
  CHECK(taken < bound + (backend() == Backend::gpu ? patience : Milliseconds())); // NCCL's first call is slow
}

} // namespace

PROMISE(ranks_that_disagree_or_fail_all_get_the_error_and_can_go_on, "sim gpu slow") {
  Ranks ranks(2);
  ranks.join(2);
  for (const auto step : {put_own, check_disagreements, check_one_ranks_mistakes, check_sum_works,
                          check_export_remains_and_gpu_works, close_cluster})
    ranks.run(step);
}

PROMISE(a_killed_leader_gives_the_other_an_error_and_no_hang, "sim gpu slow") {
  Ranks ranks(2);
  ranks.join(2);
  ranks.run(put_own);
  ranks.run(check_sum_works);
  ranks[0].start(check_lone_sum_fails, GPUFERRY_PEER_LOST, "died");
  CHECK_FALSE(ranks[0].finishes_within(moment));
  ranks[1].kill();
  ranks[0].finish();
  ranks[0].call(check_export_remains_and_gpu_works);
  ranks[0].call(close_cluster);
  Worker(on_machine(1)).call(+[] { SAME(get("own"), own_spec); });
}

PROMISE(a_rank_that_never_joins_gives_a_timeout_and_a_new_cluster_works, "sim gpu slow") {
  Ranks ranks(2);
  ranks[0].call(refuses_to_join, ranks.new_id(), 0, 2);
  ranks.join(2);
  ranks.run(check_sum_works);
  ranks.run(close_cluster);
}

PROMISE(ranks_with_different_sizes_or_one_number_time_out, "sim") {
  Ranks ranks(4);
  const std::string sized = ranks.new_id(), numbered = ranks.new_id();
  for (int index = 0; index < 2; ++index) {
    ranks[index].start(refuses_to_join, sized, index, 2 + index);
    ranks[2 + index].start(refuses_to_join, numbered, 0, 2);
  }
  for (int index = 0; index < 4; ++index)
    ranks[index].finish();
}

PROMISE(a_machine_that_vanishes_in_mid_transfer_gives_a_timeout, "sim") {
  Ranks ranks(2, {{"GPUFERRY_SIM_NCCL_SILENT", "1"}});
  ranks.join(2);
  ranks.run(put_own);
  ranks.run(check_sum_works);
  // It takes part in the first vote and sends its array, so the other rank has the sum but no word of
  // success.
  ranks[1].start(+[] {
    const auto calls = reinterpret_cast<uint64_t (*)(const char *)>(cu::find_symbol("gpuferry_sim_calls"));
    const uint64_t last_launch = calls("ncclLaunch") + 2;
    const Words keys{"own"};
    MUST(gpuferry_cluster_begin_reduce(seat.cluster, space(), GPUFERRY_SUM, Keys(keys), 1, GPUFERRY_ALL_RANKS,
                                       patient()));
    for (; calls("ncclLaunch") < last_launch; pause_for(Milliseconds(1)))
      MUST(gpuferry_cluster_wait(seat.cluster, 0, nullptr, nullptr));
  });
  ranks[0].start(check_lone_sum_fails, GPUFERRY_TIMEOUT, "has died");
  ranks[1].finish();
  ranks[1].kill();
  ranks[0].finish();
  ranks[0].call(check_export_remains_and_gpu_works);
}

PROMISE(an_old_answer_that_nccl_passes_on_is_not_believed, "sim") {
  Ranks ranks(2, {{"GPUFERRY_SIM_NCCL_STALE", "1"}});
  ranks.join(2);
  ranks.run(put_own);
  ranks[1].kill();
  ranks[0].call(check_lone_sum_fails, GPUFERRY_PEER_LOST, "answer of rank 1");
  ranks[0].call(check_export_remains_and_gpu_works);
}

PROMISE(an_id_that_was_used_before_is_explained, "sim") {
  const std::string id = new_cluster_id();
  join_cluster(id, 0, 1);
  close_cluster();
  REFUSED(gpuferry_cluster_join(id.c_str(), 0, 1, 0, patient(), &seat.cluster), PEER_LOST,
          "serves one cluster");
}

PROMISE(a_call_ends_even_if_nccl_never_finishes_aborting, "sim slow") {
  Ranks ranks(2, {{"GPUFERRY_SIM_NCCL_ABORT_HANGS", "1"}});
  ranks.join(2);
  ranks.run(put_own);
  ranks[0].call(check_lone_sum_fails, GPUFERRY_TIMEOUT, "has not made this call");
  ranks.run(close_cluster);
}

PROMISE(an_exit_waits_for_nccl_to_end_a_closed_cluster, "sim slow") {
  Worker rank(Environment{{"GPUFERRY_SIM_NCCL_END_DELAY_MS", "6000"}});
  rank.call(+[] {
    [[maybe_unused]] const MeantToLeak what_nccl_may_still_use;
    join_cluster(new_cluster_id(), 0, 1);
    close_cluster();
  });
  rank.leave();
  CHECK(count_calls(rank.pid(), "ncclCommEnd") == 1);
}

// The simulated NCCL ends the process if it is ended with no context, where the real one makes one on GPU 0.
PROMISE(closing_ends_nccl_in_its_context_or_not_at_all, "sim") {
  const auto ended_after_failing = [](const std::string &entries) {
    join_cluster(new_cluster_id(), 0, 1);
    fail_driver_calls("cuCtxPushCurrent_v2" + entries);
    close_cluster();
    fail_driver_calls("");
    const std::vector<DriverCall> calls = driver_calls();
    return std::count_if(calls.begin(), calls.end(), [](auto &call) { return call.name == "ncclCommEnd"; });
  };
  CHECK(ended_after_failing("@1") == 1);
  [[maybe_unused]] const MeantToLeak what_nccl_may_still_use;
  CHECK(ended_after_failing("@1+") == 1); // still only the first
}

PROMISE(closing_aborts_a_reduction_that_is_under_way, "sim") {
  Ranks ranks(2);
  ranks.join(2);
  ranks.run(put_own);
  ranks[0].call(+[] {
    const Words keys{"own"};
    MUST(gpuferry_cluster_begin_reduce(seat.cluster, space(), GPUFERRY_SUM, Keys(keys), 1, 0,
                                       Options().timeout(Milliseconds(-1)).flags(GPUFERRY_RELEASE)));
    int32_t done = 1;
    MUST(gpuferry_cluster_wait(seat.cluster, moment.count(), &done, nullptr));
    CHECK(done == 0);
    close_cluster();
  });
  ranks[1].call(check_lone_sum_fails, GPUFERRY_PEER_LOST, "left");
  ranks.run(check_export_remains_and_gpu_works);
}

PROMISE(a_rank_that_fails_between_the_votes_fails_them_all, "sim") {
  Ranks ranks(3);
  ranks.join(3);
  ranks.run(put_own);
  ranks.run(+[] {
    const Array result(own_spec, 0);
    const Options patient_release = patient().flags(GPUFERRY_RELEASE);
    const auto fail = [](const char *rules) { fail_driver_calls(seat.rank == 2 ? rules : ""); };
    const Words own = seat.rank == 2 ? Words{} : Words{"own"};
    fail("cuMemAlloc_v2=2");
    REFUSED(reduce_across(GPUFERRY_MAX, {"own"}, result, patient_release), OUT_OF_MEMORY, "rank 2");
    REFUSED(reduce_across(GPUFERRY_MAX, own, result, patient_release), OUT_OF_MEMORY, "rank 2");
    fail("cuLaunchKernel");
    REFUSED(reduce_across(GPUFERRY_MAX, own, result, patient_release), CUDA_ERROR, "rank 2",
            "cuLaunchKernel");
    fail("");
  });
  ranks.run(check_sum_works);
  ranks.run(check_export_remains_and_gpu_works);
}

PROMISE(a_cluster_is_refused_after_a_fork_or_a_reset, "sim") {
  Ranks ranks(1);
  ranks[0].call(+[] {
    [[maybe_unused]] const MeantToLeak what_the_reset_destroyed;
    join_cluster(new_cluster_id(), 0, 1);
  });
  ranks[0].call(+[] {
    put_own();
    CHECK(wait_for_child(fork_child([] {
            const gpuferry_status status = reduce_across(GPUFERRY_SUM, {"own"}, nullptr);
            close_cluster();
            return status;
          })) == GPUFERRY_FORKED);
    check_sum_works();
    reset_device(0);
    REFUSED(reduce_across(GPUFERRY_SUM, {"own"}, nullptr), DEVICE_RESET, "reset");
    close_cluster();
  });
  ranks.join(1);
  ranks.run(check_sum_works);
}

PROMISE(a_join_refuses_bad_arguments, "sim") {
  const std::string id = new_cluster_id();
  const auto join = [](const char *text, int32_t rank, int32_t size, int32_t device) {
    return gpuferry_cluster_join(text, rank, size, device, nullptr, &seat.cluster);
  };
  REFUSED(join(nullptr, 0, 1, 0), INVALID_ARGUMENT, "NULL");
  REFUSED(join(id.substr(0, id.size() - 1).c_str(), 0, 1, 0), INVALID_ARGUMENT, "cut short");
  REFUSED(join(put(own_spec).c_str(), 0, 1, 0), INVALID_ARGUMENT, "not a cluster id");
  for (const auto &[rank, size] : {std::pair{-1, 2}, {2, 2}, {0, 0}, {0, -1}})
    REFUSED(join(id.c_str(), rank, size, 0), INVALID_ARGUMENT, "rank", "size");
  REFUSED(join(id.c_str(), 0, 4097, 0), LIMIT, "4096");
  REFUSED(join(id.c_str(), 0, 1, GPUFERRY_HOST), INVALID_ARGUMENT, "GPU");
  REFUSED(join(id.c_str(), 0, 1, 7), NO_GPU, "7");
  REFUSED(gpuferry_cluster_join(id.c_str(), 0, 1, 0, nullptr, nullptr), INVALID_ARGUMENT, "out_cluster");
  REFUSED(gpuferry_new_cluster_id(nullptr), INVALID_ARGUMENT, "out_id");
  REFUSED(gpuferry_cluster_wait(nullptr, 0, nullptr, nullptr), INVALID_ARGUMENT, "cluster is NULL");
  set_environment("NCCL_COMM_BLOCKING", "1");
  REFUSED(join(id.c_str(), 0, 1, 0), INVALID_ARGUMENT, "NCCL_COMM_BLOCKING");
  unset_environment("NCCL_COMM_BLOCKING");
  MUST(join((" " + id + "\n").c_str(), 0, 1, 0));
  close_cluster();
  close_cluster();
}

PROMISE(nccl_is_found_in_a_pip_package_and_its_absence_is_explained, "sim") {
  const auto try_with = [](Environment settings, gpuferry_status expected, const std::string &words) {
    // The loader takes this file before the stand-in, or a real NCCL, and fails on it.
    write_file(scratch("libnccl.so.2"), "");
    settings.insert({{"LD_LIBRARY_PATH", scratch("")},
                     {"PATH", ""},
                     {"HOME", ""},
                     {"VIRTUAL_ENV", ""},
                     {"CONDA_PREFIX", ""},
                     {"GPUFERRY_NCCL", ""}});
    Worker(settings).call(
        +[](gpuferry_status status, const std::string &text) {
          gpuferry_cluster_id id{};
          refused(gpuferry_new_cluster_id(&id), status, {text}, "new_cluster_id", __FILE__, __LINE__);
        },
        expected, words);
  };
  const std::string stand_in = GPUFERRY_SIM_DIR "/libnccl.so.2", prefix = scratch("venv");
  const std::string package = prefix + "/lib/python3.12/site-packages/nvidia/nccl/lib";
  std::filesystem::create_directories(package);
  std::filesystem::create_symlink(stand_in, package + "/libnccl.so.2");
  // A call that succeeds leaves this thread's message empty.
  const std::string anything = "|";

  try_with({}, GPUFERRY_NO_NCCL, "pip install nvidia-nccl");
  try_with({{"GPUFERRY_NCCL", scratch("none")}, {"VIRTUAL_ENV", prefix}}, GPUFERRY_NO_NCCL, "/none");
  try_with({{"GPUFERRY_NCCL", "libm.so.6"}}, GPUFERRY_NO_NCCL, "no ncclGetVersion");
  try_with({{"GPUFERRY_NCCL", stand_in}, {"GPUFERRY_SIM_NCCL_VERSION", "21700"}}, GPUFERRY_NO_NCCL, "2.18");
  try_with({{"GPUFERRY_NCCL", stand_in}}, GPUFERRY_OK, anything);
  try_with({{"VIRTUAL_ENV", prefix}}, GPUFERRY_OK, anything);
  try_with({{"PATH", prefix + "/bin"}}, GPUFERRY_OK, anything);
}

PROMISE(cluster_sum_times_out_on_a_frozen_keeper_and_releases_nothing, "sim slow") {
  Ranks ranks(2);
  ranks.join(2);
  ranks.run(put_own);
  ranks.run(+[] {
    const Array result(own_spec, 0);
    const Pid keeper = find_processes("keeper", "--space=" + get_environment("GPUFERRY_SPACE")).at(0);
    freeze_process(keeper);
    pause_for(Milliseconds(200)); // a signal takes time to arrive
    const gpuferry_status status =
        reduce_across(GPUFERRY_SUM, {"own"}, result, releasing.timeout(short_timeout));
    thaw_process(keeper);
    CHECK((status == GPUFERRY_TIMEOUT || status == GPUFERRY_PEER_LOST));
    close_cluster();
    check_export_remains_and_gpu_works();
  });
}
