// Exports and reads that are made while the caller's own GPU work is unfinished.
#include "support/long_work.hpp"
#include "support/prepared.hpp"
#include "support/totals.hpp"

namespace {

constexpr Spec one_mib{GPUFERRY_U32, {MiB / 4}};

// Calls of one caller, each behind new work. Arrays are of VMM by default, which every context reaches.
class Scene {
public:
  Scene(Caller caller, const Spec &like, Memory memory = Memory::vmm)
      : like_(like), memory_(memory), work_(caller) {}

  // The work writes the source last, and the caller spoils it as soon as the call has returned.
  template <class MakeCall> void give(const Spec &spec, MakeCall make_call) {
    const Array fresh(spec, 0, 0, memory_), source(spec, 0, 0, memory_);
    fresh.filled();
    work_.start();
    work_.then_copy(source, fresh);
    const gpuferry_status status = work_.run(make_call(source));
    REQUIRE_MESSAGE(status == GPUFERRY_OK, work_.error());
    poison(source.view());
  }

  // The work reads the target and then writes to it.
  template <class MakeCall> void take(const Values &expected, MakeCall make_call) {
    const Spec earlier = expected.spec.seeded(7);
    const Array target(earlier, 0, 0, memory_), saved(earlier, 0, 0, memory_),
        stale(earlier.seeded(8), 0, 0, memory_);
    target.filled();
    stale.filled();
    work_.start();
    work_.then_copy(saved, target);
    work_.then_copy(target, stale);
    const gpuferry_status status = work_.run(make_call(target));
    REQUIRE_MESSAGE(status == GPUFERRY_OK, work_.error());
    SAME(target.values(), expected);
    SAME(saved.values(), earlier);
  }

  void check_every_call(Worker &other) {
    INFO(like_.text());
    const std::vector<Spec> specs = series(like_, 3);
    give(specs[0], [](const Array &source) { return export_call("own", source); });
    other.call(
        +[](Spec spec) { SAME(get("own"), spec); }, specs[0]);

    const Words keys = {"own", other.put(specs[1], {}, "other's")};
    take(specs[1], [&](const Array &target) { return read_call(keys[1], target); });
    take(sum_of({specs[0], specs[1]}), [&](const Array &target) { return sum_call(keys, target); });
    take(plain_concat(0, {specs[0], specs[1]}),
         [&](const Array &target) { return concat_call(keys, target); });

    const std::string total = new_total();
    for (const Spec &spec : {specs[0], specs[1]})
      give(spec, [&](const Array &source) { return add_call(total, source); });
    other.call(add, total, specs[2]);
    take(sum_of(specs), [&](const Array &target) { return collect_call(total, 3, target); });
    release(total);
  }

private:
  Spec like_;
  Memory memory_;
  LongWork work_;
};

void check_every_caller(const Spec &like) {
  Worker other;
  for (const Caller caller : all_callers) {
    INFO("caller ", static_cast<int>(caller));
    Scene(caller, like).check_every_call(other);
  }
}

size_t own_calls(const Words &names) {
  size_t count = 0;
  for (const std::string &name : names)
    count += count_calls(own_pid(), name);
  return count;
}

// The owner of the latest held buffer takes it back, and publishes other values under the same name.
void publish_anew(const Spec &spec) {
  release("state");
  MUST(gpuferry_reclaim(held().back(), Options().timeout(patience)));
  held().back().fill(spec);
  held().back().publish("state");
}

} // namespace

PROMISE(calls_on_small_arrays_follow_the_callers_unfinished_work, "sim gpu") { check_every_caller(counts); }

PROMISE(calls_on_large_arrays_follow_the_callers_unfinished_work, "sim gpu") {
  Worker other;
  Scene(Caller::names_no_stream, {GPUFERRY_U64, {2 * MiB / 8 + 3}}).check_every_call(other);
}

PROMISE(calls_follow_unfinished_work_on_a_driver_that_cannot_record_a_context, "sim") {
  simulate({{"VERSION", "12040"}});
  REQUIRE(cu::driver().cuMemCreate);
  REQUIRE_FALSE(cu::driver().cuCtxRecordEvent);
  check_every_caller(counts);
}

PROMISE(calls_follow_unfinished_work_on_a_gpu_without_vmm, "sim") {
  simulate({{"VMM", "off"}});
  Worker other;
  Scene(Caller::names_no_stream, counts, Memory::plain).check_every_call(other);
}

PROMISE(reader_of_another_gpu_follows_its_unfinished_work, "sim") {
  simulate({{"GPUS", "3"}, {"PEER", "0>1"}});
  Worker exporter;
  Scene scene(Caller::names_no_stream, counts);
  for (const int32_t device : {1, 2, GPUFERRY_HOST}) {
    INFO("from device ", device);
    const std::string key = exporter.put_from(device, counts, device < 0 ? Options() : resident());
    scene.take(counts, [&](const Array &target) { return read_call(key, target); });
    scene.take(sum_of({counts, counts}), [&](const Array &target) { return sum_call({key, key}, target); });
  }
}

PROMISE(warm_call_queues_its_work_behind_the_callers_and_waits_once, "sim") {
  constexpr Spec doubled{GPUFERRY_U32, {2 * counts.shape.extents[0]}};
  const Array source(counts, 0), target(counts, 0), longer(doubled, 0);
  source.filled();
  const std::string key = Worker().put(counts, resident()), total = new_total();
  const std::map<std::string, LongWork::Call> calls = {{"export", export_call("own", source)},
                                                       {"accumulate", add_call(total, source)},
                                                       {"read", read_call(key, target)},
                                                       {"reduce", sum_call({key, key}, target)},
                                                       {"concat", concat_call({key, key}, longer)}};
  const Words waits = {"cuStreamSynchronize", "cuEventSynchronize"},
              launches = {"cuMemcpyAsync", "cuLaunchKernel"};
  const auto warm_up = [](LongWork &work, const LongWork::Call &call) {
    work.start();
    MUST(work.run(call));
  };

  for (const Caller caller : {Caller::names_no_stream, Caller::names_its_stream}) {
    LongWork work(caller);
    for (const auto &call : calls) {
      INFO(call.first, " by caller ", static_cast<int>(caller));
      warm_up(work, call.second);
      warm_up(work, call.second);
      work.start();
      const size_t waited = own_calls(waits), launched = own_calls(launches),
                   waited_for_all = own_calls({"cuCtxSynchronize"});
      work.begin(call.second);
      CHECK(own_calls(launches) > launched);
      MUST(work.finish());
      CHECK(own_calls(waits) == waited + 2); // the call's, and LongWork's own
      CHECK(own_calls({"cuCtxSynchronize"}) == waited_for_all);
    }
    warm_up(work, collect_call(total, 3, target));
    add(total, counts);
    const size_t waited_for_all = own_calls({"cuCtxSynchronize"});
    warm_up(work, collect_call(total, 1, target));
    CHECK(own_calls({"cuCtxSynchronize"}) == waited_for_all);
  }
}

PROMISE(export_behind_unfinished_work_is_seen_only_once_it_is_whole, "sim gpu") {
  Worker reader;
  for (const Spec &spec : {small, large}) {
    const Array fresh(spec.seeded(2), 0), source(spec, 0);
    fresh.filled();
    const std::string earlier = put(spec, {}, "taken");
    LongWork work;
    work.start();
    work.then_copy(source, fresh);
    work.begin(export_call("new", source));
    work.begin(export_call("taken", source));
    CHECK(reader.call(status_of, "new", {}) == GPUFERRY_NOT_FOUND);
    CHECK(listed_tickets() == Words{earlier});
    reader.call(
        +[](Spec old) { SAME(get("taken"), old); }, spec);
    reader.start(
        +[](Spec whole) { SAME(get("new", {}, releasing.timeout(patience)), whole); }, spec.seeded(2));
    MUST(work.finish());
    reader.finish();
    SAME(get("taken", {}, releasing), spec.seeded(2));
  }
}

PROMISE(call_that_fails_has_waited_for_the_callers_work, "sim gpu") {
  const Array array(counts, 0), misshapen(small, 0);
  const std::string key = put(counts, resident(), "taken"), gone = put(counts), total = new_total();
  release(gone);
  add(total, counts);
  for (const Caller caller : {Caller::names_no_stream, Caller::names_its_stream}) {
    LongWork work(caller);
    const auto outcome_of = [&](const LongWork::Call &call, const Options &options = {}) {
      work.start();
      return work.run(call, options);
    };
    CHECK(outcome_of(export_call("taken", array), Options().flags(GPUFERRY_NO_REPLACE)) == GPUFERRY_EXISTS);
    CHECK(outcome_of(read_call("absent", array)) == GPUFERRY_NOT_FOUND);
    CHECK(outcome_of(read_call(gone, array)) == GPUFERRY_GONE);
    CHECK(outcome_of(read_call(key, misshapen), releasing) == GPUFERRY_MISMATCH);
    CHECK(outcome_of(read_call(key, array), Options().routes(peer)) == GPUFERRY_NO_ROUTE);
    CHECK(outcome_of(sum_call({key, total}, array)) == GPUFERRY_MISMATCH);
    CHECK(outcome_of(concat_call({key, key}, array)) == GPUFERRY_MISMATCH);
    CHECK(outcome_of(add_call(gone, array)) == GPUFERRY_GONE);
    CHECK(outcome_of(add_call("absent", array)) == GPUFERRY_NOT_FOUND);
    CHECK(outcome_of(add_call(total, misshapen)) == GPUFERRY_MISMATCH);
    CHECK(outcome_of(collect_call(total, 2, array)) == GPUFERRY_TIMEOUT);
    CHECK(outcome_of(collect_call(total, 1, misshapen)) == GPUFERRY_MISMATCH);
  }
  SAME(get("taken"), counts);
  SAME(collected(total, 1), counts);
}

// The work may still use the arrays, so a call must not return while its own copy is queued behind that work.
PROMISE(call_whose_driver_call_fails_has_waited_for_the_callers_work, "sim") {
  const Array array(counts, 0);
  const std::string key = put(counts, resident()), total = new_total();
  LongWork work;
  for (const LongWork::Call &call : {export_call("state", array), read_call(key, array),
                                     sum_call({key, key}, array), add_call(total, array)}) {
    work.start();
    fail_driver_calls("cuMemcpyAsync,cuLaunchKernel");
    CHECK(work.run(call, resident().flags(GPUFERRY_RELEASE)) == GPUFERRY_CUDA_ERROR);
    fail_driver_calls("");
  }
  CHECK(status_of("state") == GPUFERRY_NOT_FOUND);
  CHECK(listed(total).entry.count == 0);
  SAME(get(key), counts);
}

PROMISE(call_with_nothing_to_copy_has_waited_for_the_named_stream, "sim gpu") {
  const Array empty({GPUFERRY_F32, {0, 0}}, 0);
  const std::string total = new_total();
  LongWork work(Caller::names_its_stream);
  for (const LongWork::Call &call :
       {export_call("none", empty), read_call("none", empty), sum_call({"none"}, empty),
        concat_call({"none", "none"}, empty), add_call(total, empty), collect_call(total, 1, empty)}) {
    work.start();
    MUST(work.run(call));
  }
}

PROMISE(wait_for_gpu_work_is_never_paused, "sim gpu") {
  const Array array(counts, 0);
  array.filled();
  const std::string total = new_total();
  const Wait wait(Milliseconds(1));
  const Options pausable = wait.in(Options().timeout(patience));
  LongWork work;
  for (const LongWork::Call &call : {export_call("state", array), read_call("state", array),
                                     add_call(total, array), collect_call(total, 1, array)}) {
    work.start();
    work.begin(call, pausable);
    pause_for(Milliseconds(20));
    gpuferry_status status = work.finish();
    while (status == GPUFERRY_PENDING) // the keeper's answer can take longer than a slice
      status = call(pausable);
    MUST(status);
  }
  SAME(array.values(), counts);
}

PROMISE(name_that_arrives_during_the_readers_work_is_found_with_no_timeout, "sim gpu") {
  const Array target(counts, 0);
  const std::string early = put(counts);
  Worker exporter;
  LongWork work;
  const auto check = [&](const LongWork::Call &call, const Values &expected) {
    work.start();
    work.begin(call);
    exporter.put(counts.seeded(2), {}, "late");
    MUST(work.finish());
    SAME(target.values(), expected);
    release("late");
  };
  check(read_call("late", target), counts.seeded(2));
  check(sum_call({early, "late"}, target), sum_of(series(counts, 2)));

  work.start();
  work.begin(add_call("late", target));
  exporter.call(+[] { new_total(GPUFERRY_SUM, {}, "late"); });
  MUST(work.finish());
  SAME(collected("late", 1), sum_of(series(counts, 2)));
}

PROMISE(name_that_is_repointed_during_the_readers_work_is_never_torn, "sim gpu") {
  const Array target(counts, 0);
  Worker exporter;
  exporter.put(counts, resident(), "state");
  LongWork work;
  work.start();
  work.begin(read_call("state", target), releasing);
  for (const uint64_t seed : {2, 3, 4, 5}) // these would take the first one's slot if it were free
    exporter.put(counts.seeded(seed), resident(), "state");
  MUST(work.finish());
  // On a busy machine the reader may find the name only after some of those.
  uint64_t found = 1;
  while (found < 5 && target.values().bytes != Values(counts.seeded(found)).bytes)
    ++found;
  SAME(target.values(), counts.seeded(found));
  CHECK((found == 1 || found == 5 || backend() == Backend::gpu));
  if (found < 5)
    SAME(get("state"), counts.seeded(5));
  else
    CHECK(status_of("state") == GPUFERRY_NOT_FOUND);
}

PROMISE(reader_with_unfinished_work_holds_up_no_reclaim, "sim gpu") {
  const Array target(counts, 0);
  const std::string copied = put(counts, resident());
  LongWork work;
  for (const bool is_lent : {false, true}) {
    if (is_lent && !has_loans)
      continue;
    INFO("lent: ", is_lent);
    Worker owner;
    owner.call(
        +[](bool lends) {
          held().push_back(lends ? Buffer::lend(lasting_array(counts, 0)) : Buffer::allocate(counts));
          held().back().publish("state");
        },
        is_lent);
    const auto check = [&](const LongWork::Call &call, const Spec &spec, const Values &expected) {
      work.start();
      work.begin(call);
      owner.call(publish_anew, spec);
      MUST(work.finish());
      SAME(target.values(), expected);
    };
    check(read_call("state", target), counts.seeded(2), counts.seeded(2));
    check(sum_call({copied, "state"}, target), counts.seeded(3), sum_of({counts, counts.seeded(3)}));
  }
}

PROMISE(export_of_one_mib_stays_on_the_gpu_behind_work_if_it_was_last_read_there, "sim gpu") {
  const Array source(one_mib, 0), tiny({GPUFERRY_U8, {128 * KiB}}, 0);
  source.filled();
  Worker reader;
  LongWork work;
  const auto lies_on_gpu = [] { return listed(ticket_of("state")).place != "host"; };
  const auto export_behind_work = [&](const Array &array, const Options &options = {}) {
    work.start();
    MUST(work.run(export_call("state", array), options));
    CHECK(work.routes() == (lies_on_gpu() ? mapped : by_host));
    return lies_on_gpu();
  };
  // The exporter learns of a read with the answer to its next export.
  const auto read_on = [&](int32_t device) {
    for (int round = 0; round < 2; ++round) {
      MUST(gpuferry_export(space(), "state", source, nullptr, nullptr));
      CHECK_FALSE(lies_on_gpu()); // no work was pending
      reader.call(
          +[](int32_t into) { SAME(get("state", {into}, releasing), one_mib); }, device);
    }
  };

  CHECK_FALSE(export_behind_work(source));
  read_on(0);
  CHECK_FALSE(export_behind_work(tiny));
  CHECK_FALSE(export_behind_work(source, Options().routes(by_host)));
  CHECK(export_behind_work(source));
  reader.call(+[] {
    SAME(get("state"), one_mib);
    for (const int32_t device : {0, GPUFERRY_HOST})
      SAME(get("state", {device}, Options().routes(by_host)), one_mib);
  });
  read_on(GPUFERRY_HOST);
  CHECK_FALSE(export_behind_work(source));
}

PROMISE(keys_are_gone_for_every_process_once_a_releasing_reduce_returns, "host sim gpu") {
  constexpr Spec tiny{GPUFERRY_U32, {4}};
  const Array array(tiny, place()), target(tiny, place());
  array.filled();
  Worker watcher;
  watcher.call(+[] { space(); });
  for (int round = 0; round < 200; ++round) {
    gpuferry_ticket ticket{};
    MUST(gpuferry_export(space(), "named", array, nullptr, nullptr));
    MUST(gpuferry_export(space(), nullptr, array, nullptr, &ticket));
    MUST(sum_call({"named", ticket.text}, target)(releasing));
    const bool by_name = round % 2 == 0;
    REQUIRE(watcher.call(status_of, by_name ? "named" : ticket.text, {}) ==
            (by_name ? GPUFERRY_NOT_FOUND : GPUFERRY_GONE));
  }
}
