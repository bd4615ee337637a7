// Silence is not death: a process that is suspended loses nothing, and costs the others nothing but time.
#include "support/long_work.hpp"
#include "support/prepared.hpp"
#include "support/totals.hpp"
#include "support/trees.hpp"

#include <future>

namespace {

class FrozenKeeper {
public:
  FrozenKeeper() {
    open_spare_connections();
    freeze_process(pid_);
    pause_for(Milliseconds(200)); // a signal takes time to arrive
  }
  FrozenKeeper(const FrozenKeeper &) = delete;
  FrozenKeeper &operator=(const FrozenKeeper &) = delete;
  ~FrozenKeeper() { thaw_process(pid_); }

private:
  // A frozen keeper admits no new connection. If the sweeper had the only one, a request would not be sent.
  static void open_spare_connections() {
    const std::array<Wait, 3> waits{Wait(), Wait(), Wait()};
    for (const Wait &wait : waits)
      REQUIRE(status_of("absent", wait.in(Options().timeout(Milliseconds(-1)))) == GPUFERRY_PENDING);
  }

  Pid pid_ = the_keeper();
};

const Milliseconds soon_over(100);

size_t entry_count() {
  gpuferry_listing *listing = nullptr;
  MUST(gpuferry_list(space(), nullptr, nullptr, &listing));
  const size_t count = gpuferry_listing_count(listing);
  gpuferry_listing_close(listing);
  return count;
}

// The call is pending while the keeper is frozen, and succeeds once it has thawed.
template <class Call> void resume_across_a_freeze(const Call &call) {
  const Wait wait;
  {
    const FrozenKeeper frozen;
    for (int slice = 0; slice < 2; ++slice)
      CHECK(call(wait.in({})) == GPUFERRY_PENDING);
  }
  gpuferry_status status = GPUFERRY_PENDING;
  EVENTUALLY((status = call(wait.in({}))) != GPUFERRY_PENDING);
  MUST(status);
}

} // namespace

PROMISE(call_with_no_timeout_outlasts_a_frozen_keeper, "host slow") {
  const Buffer buffer = Buffer::allocate(counts, place());
  buffer.fill(counts);
  const std::string ticket = put(counts);
  std::future<Values> reading;
  {
    const FrozenKeeper frozen;
    reading = std::async(std::launch::async, [&] { return get(ticket); });
    pause_for(Milliseconds(12000));
  }
  SAME(reading.get(), counts);
  SAME(get(buffer.publish("later")), counts);
}

PROMISE(read_that_timed_out_on_a_frozen_keeper_holds_and_releases_nothing, "host sim") {
  const Buffer buffer = Buffer::allocate(counts, place());
  buffer.fill(counts);
  buffer.publish("state");
  const Array target(counts, place());
  {
    const FrozenKeeper frozen;
    REFUSED(gpuferry_read(space(), "state", target, Options().timeout(soon_over).flags(GPUFERRY_RELEASE)),
            TIMEOUT, "paused");
  }
  SAME(get("state", {}, Options().flags(GPUFERRY_RELEASE)), counts);
  MUST(gpuferry_reclaim(buffer, Options().timeout(patience)));
}

PROMISE(calls_on_wide_trees_time_out_or_resume_on_a_frozen_keeper, "host sim") {
  const Spec matrix{GPUFERRY_F32, {5, 64}};
  const Array source(matrix, place()), target(matrix, place());
  source.filled();
  const Tree from = columns_of(source), to = columns_of(target);
  const auto put_tree = [&](const Options &options) {
    return gpuferry_export(space(), "model", from, options, nullptr);
  };
  const auto read = [&](const Options &options) {
    return gpuferry_read(space(), "model", to, options.flags(GPUFERRY_RELEASE));
  };
  MUST(put_tree({}));
  resume_across_a_freeze(put_tree);
  {
    const FrozenKeeper frozen;
    REFUSED(read(Options().timeout(soon_over)), TIMEOUT, "paused");
  }
  resume_across_a_freeze(read);
  SAME(target.values(), matrix);
  EVENTUALLY(entry_count() == 0);
}

PROMISE(total_is_whole_after_calls_timed_out_on_a_frozen_keeper, "host sim") {
  const std::string total = new_total();
  add(total, counts);
  {
    const FrozenKeeper frozen;
    REFUSED(try_collect(total, 1, counts, Options().timeout(soon_over)), TIMEOUT, "paused");
  }
  add(total, counts);
  {
    const FrozenKeeper frozen;
    REFUSED(try_add(total, counts, place(), Options().timeout(soon_over)), TIMEOUT, "paused");
  }
  // This process makes no call meanwhile, so its background thread must undo the addition.
  Worker collector;
  collector.call(
      +[](const std::string &key) {
        SAME(collected(key, 2), sum_of_multiples({{counts, 2}}));
      },
      total);
}

PROMISE(release_that_timed_out_says_that_it_may_still_take_effect, "host") {
  { // A second connection, since an idle process watches the keeper on one, and could then send nothing.
    const Wait wait;
    REQUIRE(status_of("absent", wait.in(Options().timeout(patience))) == GPUFERRY_PENDING);
    put(counts, {}, "state");
  }
  const FrozenKeeper frozen;
  REFUSED(gpuferry_release_with(space(), "state", Options().timeout(soon_over)), TIMEOUT,
          "may still take effect");
}

PROMISE(calls_that_were_paused_by_a_frozen_keeper_take_effect_once, "host sim") {
  const Array source(counts, place());
  source.filled();
  const std::string kept = put(counts);
  gpuferry_ticket exported{}, total{};
  resume_across_a_freeze(
      [&](const Options &options) { return gpuferry_export(space(), nullptr, source, options, &exported); });
  resume_across_a_freeze([&](const Options &options) {
    return gpuferry_new_total(space(), nullptr, GPUFERRY_SUM, options, &total);
  });
  resume_across_a_freeze(
      [&](const Options &options) { return gpuferry_accumulate(space(), total.text, source, options); });
  resume_across_a_freeze(
      [&](const Options &options) { return gpuferry_release_with(space(), kept.c_str(), options); });
  CHECK(entry_count() == 2);
  SAME(get(exported.text), counts);
  SAME(collected(total.text, 1), counts);
}

PROMISE(queued_addition_that_was_given_up_is_not_counted, "sim gpu") {
  const Array source(counts.seeded(2), place());
  source.filled();
  const std::string total = new_total();
  add(total, counts);
  for (const bool is_resumed : {false, true}) {
    Wait wait;
    LongWork work;
    work.start();
    work.begin(add_call(total, source), wait.in({}));
    {
      const FrozenKeeper frozen;
      REQUIRE(work.finish() == GPUFERRY_PENDING);
    }
    // The keeper is awake again, and the caller is away.
    EVENTUALLY(gpuferry_wait_poll(wait.in({}).raw.wait) == GPUFERRY_OK);
    if (is_resumed)
      EVENTUALLY(add_call(total, source)(wait.in({})) == GPUFERRY_OK);
    wait.close();
    CHECK(listed(total).entry.count == (is_resumed ? 2 : 1));
  }
  SAME(collected(total, 2), sum_of(series(counts, 2)));
}

PROMISE(queued_addition_that_timed_out_says_that_it_may_still_take_effect, "sim") {
  const Array source(counts, place());
  const std::string total = new_total();
  LongWork work;
  work.start();
  work.begin(add_call(total, source), Options().timeout(soon_over));
  const FrozenKeeper frozen;
  CHECK(work.finish() == GPUFERRY_TIMEOUT);
  CHECK(mentions(work.error(), "may still take effect"));
}

PROMISE(reclaim_waits_for_the_reader_of_a_publication_that_was_given_up, "host sim") {
  const bool is_lent = has_loans && backend() == Backend::sim;
  const Array own(counts, place());
  Buffer buffer = is_lent ? Buffer::lend(own) : Buffer::allocate(counts, place());
  Wait wait;
  {
    const FrozenKeeper frozen;
    REQUIRE(gpuferry_publish(buffer, "state", wait.in({}), nullptr) == GPUFERRY_PENDING);
  }
  Prepared reader = Prepared::read("state", Options().timeout(patience));
  wait.close();
  CHECK(status_of("state") == GPUFERRY_NOT_FOUND);
  REFUSED(gpuferry_reclaim(buffer, nullptr), TIMEOUT, "reader");
  if (is_lent)
    REFUSED(buffer.close(), TIMEOUT, "reader");
  reader.close();
  MUST(gpuferry_reclaim(buffer, Options().timeout(patience)));
}

// Were it to return earlier, the next reader could be served before the release.
PROMISE(releasing_import_returns_only_once_it_has_released, "host") {
  const Buffer maps_the_block = Buffer::import(put(counts));
  const Wait wait;
  const Options options = wait.in(releasing.timeout(Milliseconds(-1)));
  gpuferry_buffer *imported = nullptr;
  const auto import = [&] { return gpuferry_import(space(), "late", place(), options, &imported); };
  REQUIRE(import() == GPUFERRY_PENDING);
  put(counts.seeded(2), {}, "late");
  EVENTUALLY(gpuferry_wait_poll(options.raw.wait) == GPUFERRY_OK);
  std::future<bool> importing;
  {
    const FrozenKeeper frozen;
    importing =
        std::async(std::launch::async, [&] { return eventually([&] { return import() == GPUFERRY_OK; }); });
    CHECK(importing.wait_for(Milliseconds(2000)) == std::future_status::timeout);
  }
  REQUIRE(importing.get());
  SAME(Buffer(imported).values(), counts.seeded(2));
  CHECK(status_of("late") == GPUFERRY_NOT_FOUND);
}

PROMISE(call_follows_clean_up_that_found_no_connection_to_a_frozen_keeper, "host") {
  const Buffer buffer = Buffer::allocate(counts, place());
  const std::string ticket = buffer.publish();
  Prepared reader = Prepared::read(ticket);
  release(ticket);
  const Wait takes_the_connection;
  REQUIRE(status_of("absent", takes_the_connection.in(Options().timeout(Milliseconds(-1)))) ==
          GPUFERRY_PENDING);
  const Pid keeper_pid = the_keeper();
  freeze_process(keeper_pid);
  pause_for(Milliseconds(200));
  reader.close();
  auto reclaiming = std::async(std::launch::async, [&] { return gpuferry_reclaim(buffer, nullptr); });
  pause_for(Milliseconds(3500));
  thaw_process(keeper_pid);
  CHECK(reclaiming.get() == GPUFERRY_OK);
}

PROMISE(polling_a_wait_says_when_to_resume, "host") {
  const Wait wait;
  const Options options = wait.in(Options().timeout(patience));
  const Array target(counts, place());
  MUST(gpuferry_wait_poll(options.raw.wait));
  CHECK(gpuferry_read(space(), "late", target, options) == GPUFERRY_PENDING);
  CHECK(gpuferry_wait_poll(options.raw.wait) == GPUFERRY_PENDING);
  put(counts, {}, "late");
  EVENTUALLY(gpuferry_wait_poll(options.raw.wait) == GPUFERRY_OK);
  MUST(gpuferry_read(space(), "late", target, options));
  SAME(target.values(), counts);
  REFUSED(gpuferry_wait_poll(nullptr), INVALID_ARGUMENT, "NULL");
}

PROMISE(addition_with_a_timeout_gives_up_on_a_collector_and_is_not_counted, "host") {
  const std::string total = new_total();
  add(total, counts);
  Prepared collector = Prepared::collect(total, 1);
  REFUSED(try_add(total, counts, place(), Options().timeout(soon_over)), TIMEOUT, "paused");
  collector.close();
  SAME(collected(total, 1), counts);
}

PROMISE(addition_outlasts_a_collector_that_stops_for_over_a_minute, "host long") {
  const std::string total = new_total();
  add(total, counts);
  Prepared collector = Prepared::collect(total, 1);
  auto adding = std::async(std::launch::async, [&] { return try_add(total, counts); });
  pause_for(Milliseconds(65000));
  collector.close();
  MUST(adding.get());
  SAME(collected(total, 2), sum_of_multiples({{counts, 2}}));
}
