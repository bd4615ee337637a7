// A queue loses neither a value nor room, and stops nobody, whatever happens to a put or a take.
#include "support/long_work.hpp"
#include "support/queues.hpp"

namespace {

LongWork::Call put_call(const std::string &queue, const Array &source) {
  return [queue, &source](const Options &options) {
    return gpuferry_put(space(), queue.c_str(), source, options.timeout(patience));
  };
}

// Returns once the put is blocked behind work that never ends.
void begin_endless_put(const std::string &queue) {
  const Array &source = lasting_array(large, 0);
  [[maybe_unused]] const MeantToLeak until_killed;
  auto *work = new LongWork;
  work->start();
  work->begin(put_call(queue, source));
}

void fill_without_committing(const std::string &queue, const Spec &expected) {
  static const Prepared kept = prepared_take(queue);
  SAME(kept.values(), expected);
}

} // namespace

PROMISE(a_taker_that_fails_or_is_killed_returns_its_value_to_the_front, "host sim gpu") {
  const std::string queue = new_queue(2);
  const std::vector<Spec> specs = series(large, 2);
  for (const Spec &spec : specs)
    enqueue(queue, spec);
  REFUSED(try_take(queue, small), MISMATCH, "641");
  SAME(prepared_take(queue).values(), specs[0]);
  Worker taker;
  taker.call(fill_without_committing, queue, specs[0]);
  SAME(prepared_take(queue).values(), specs[1]);
  taker.kill();
  EVENTUALLY(difference(prepared_take(queue).values(), specs[0]).empty());
  for (const Spec &spec : specs)
    expect_next(queue, spec);
  CHECK(depth_of(queue) == 0);
}

PROMISE(a_killed_producer_leaves_no_half_value_and_no_lost_room, "sim gpu alone") {
  const std::string queue = new_queue(2);
  Worker producer;
  producer.call(begin_endless_put, queue);
  enqueue(queue, small);
  REFUSED(try_enqueue(queue, small), TIMEOUT, "full");
  producer.kill();
  enqueue(queue, small.seeded(2), patiently);
  close_queue(queue);
  expect_next(queue, small);
  expect_next(queue, small.seeded(2));
  REFUSED(try_take(queue, small), CLOSED, "closed");
}

PROMISE(a_put_follows_the_callers_work_and_leaves_room_for_others_meanwhile, "sim gpu alone") {
  const Array source(large, 0), fresh(large.seeded(2), 0);
  fresh.filled();
  Worker other;
  for (const uint64_t capacity : {0, 1, 2}) {
    const std::string queue = new_queue(capacity);
    source.filled();
    LongWork work;
    work.start();
    work.then_copy(source, fresh);
    work.begin(put_call(queue, source));
    work.begin(put_call(queue, source));
    other.call(
        +[](const std::string &key) {
          const Array mine(small, GPUFERRY_HOST);
          MUST(gpuferry_put(space(), key.c_str(), mine.filled(), Options()));
          SAME(dequeued(key, on_host), small);
        },
        queue);
    other.start(
        +[](const std::string &key) {
          for (int count = 0; count < 2; ++count)
            expect_next(key, large.seeded(2));
        },
        queue);
    MUST(work.finish());
    other.finish();
  }
}

PROMISE(a_taker_whose_own_work_is_pending_keeps_no_value_from_others, "sim gpu alone") {
  const std::string queue = new_queue();
  const Array target(small, 0);
  const LongWork::Call at_once = [&](const Options &options) {
    return gpuferry_take(space(), queue.c_str(), target, options);
  };
  const LongWork::Call prepared = [&](const Options &options) {
    const Prepared take = prepared_take(queue, options);
    MUST(gpuferry_prepared_fill(take, target, options));
    return gpuferry_prepared_commit(take);
  };
  Worker other;
  for (const auto &[caller, take] : {std::pair(Caller::names_no_stream, at_once),
                                     {Caller::names_its_stream, prepared},
                                     {Caller::has_its_own_context, prepared}}) {
    enqueue(queue, small);
    enqueue(queue, small.seeded(2));
    poison(target.view());
    LongWork work(caller);
    work.start();
    work.begin(take);
    other.call(
        +[](const std::string &key) { SAME(dequeued(key, on_host), small); }, queue);
    MUST(work.finish());
    SAME(target.values(), small.seeded(2));
  }
}

PROMISE(a_paused_put_or_take_holds_nothing_and_resumes, "host sim gpu") {
  const std::string queue = new_queue(1);
  const Array source(small.seeded(2), place()), target(small, place());
  source.filled();
  Wait wait;
  const Options in_slices = wait.in(Options().timeout(Milliseconds(-1)));
  const auto put_slice = [&] { return gpuferry_put(space(), queue.c_str(), source, in_slices); };
  const auto take_slice = [&] { return gpuferry_take(space(), queue.c_str(), target, in_slices); };

  REQUIRE(take_slice() == GPUFERRY_PENDING);
  enqueue(queue, small);
  SAME(prepared_take(queue).values(), small);
  REQUIRE(put_slice() == GPUFERRY_PENDING);
  expect_next(queue, small);
  enqueue(queue, small);
  expect_next(queue, small);
  EVENTUALLY(put_slice() == GPUFERRY_OK);
  REQUIRE(put_slice() == GPUFERRY_PENDING);
  EVENTUALLY(take_slice() == GPUFERRY_OK);
  SAME(target.values(), small.seeded(2));
  REQUIRE(take_slice() == GPUFERRY_PENDING);
  wait.close();
  CHECK(depth_of(queue) == 0);
}

PROMISE(a_takes_timeout_covers_all_its_slices, "host") {
  const Array target(small, place());
  for (const std::string &key : {new_queue(), std::string("never")}) {
    const Wait wait;
    gpuferry_status status = GPUFERRY_PENDING;
    const Milliseconds waited = time_of([&] {
      while (status == GPUFERRY_PENDING)
        status = gpuferry_take(space(), key.c_str(), target, wait.in(Options().timeout(moment)));
    });
    REFUSED(status, TIMEOUT, "in time|within 150 ms");
    CHECK(waited >= moment);
  }
}

PROMISE(calls_that_give_up_on_a_paused_keeper_leave_a_queue_as_it_was, "host") {
  const std::string queue = new_queue(2);
  enqueue(queue, small);
  const Pid keeper = the_keeper();
  std::list<Worker> workers(2);
  for (Worker &worker : workers)
    worker.call(+[] { space(); });
  freeze_process(keeper);
  workers.front().start(
      +[](const std::string &key) { return try_take(key, small, Wait().in(patiently)); }, queue);
  workers.back().start(
      +[](const std::string &key) { return try_enqueue(key, large, Wait().in(patiently)); }, queue);
  for (Worker &worker : workers)
    CHECK(worker.finish<gpuferry_status>() == GPUFERRY_PENDING);
  thaw_process(keeper);
  // Each is granted what it asked for, and gives that back with no further call.
  enqueue(queue, small.seeded(2), patiently);
  for (Worker &worker : workers)
    worker.call(release, "nothing");
  expect_next(queue, small);
  expect_next(queue, small.seeded(2));
  CHECK(depth_of(queue) == 0);
}
