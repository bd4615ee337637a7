// What a loop of calls behind unfinished work learns, and that no guess changes a result or a timeout.
#include "support/long_work.hpp"
#include "support/prepared.hpp"
#include "support/totals.hpp"

PROMISE(exporting_loop_takes_one_spare_slot_and_no_more, "sim") {
  constexpr Spec spec{GPUFERRY_U32, {5 * MiB / 4}};
  const Array source(spec, 0);
  source.filled();
  Worker reader;
  LongWork work;
  for (int round = 0; round < 8; ++round) {
    work.start();
    MUST(work.run(export_call("part", source)));
    reader.call(
        +[](const Spec &expected) { SAME(get("part", {}, Options().flags(GPUFERRY_RELEASE)), expected); },
        spec);
  }
  // A slow round lets an idle block go back, so those that were given up don't count.
  CHECK(mapped_blocks(own_pid()) <= 2);
  CHECK(count_calls(own_pid(), "cuMemCreate") >= 2);
}

PROMISE(total_that_was_collected_after_each_addition_can_take_several, "sim gpu") {
  constexpr Spec spec{GPUFERRY_U32, {MiB / 4}};
  const Array source(spec, 0), other_shape(counts, 0);
  source.filled();
  const std::string total = new_total();
  LongWork work;
  for (const uint64_t additions : {1, 1, 1, 3, 1, 1, 1}) {
    for (uint64_t done = 0; done < additions; ++done) {
      work.start();
      MUST(work.run(add_call(total, source)));
    }
    SAME(collected(total, additions), sum_of_multiples({{spec, additions}}));
  }
  work.start();
  CHECK(work.run(add_call(total, other_shape)) == GPUFERRY_MISMATCH);
  CHECK(listed(total).entry.count == 0);
}

PROMISE(readers_timeout_starts_once_its_own_work_is_done, "sim gpu") {
  const Array target(counts, 0);
  Worker exporter;
  exporter.put(counts); // starts CUDA
  LongWork work;
  work.start();
  work.begin(read_call("late", target), Options().timeout(Milliseconds(3000)));
  pause_for(Milliseconds(2000));
  exporter.start(+[] {
    pause_for(Milliseconds(1300));
    put(counts, {}, "late");
  });
  MUST(work.finish());
  SAME(target.values(), counts);
  exporter.finish();
}

PROMISE(reader_with_unfinished_work_holds_up_no_reclaim_of_a_private_buffer, "sim gpu") {
  const Array target(counts, 0);
  Worker owner;
  owner.call(+[] {
    held().push_back(Buffer::allocate(counts, 0, Options().routes(by_host)));
    held().back().publish("state");
  });
  LongWork work;
  work.start();
  work.begin(read_call("state", target));
  owner.call(+[] {
    release("state");
    MUST(gpuferry_reclaim(held().back(), Options().timeout(patience / 4)));
    held().back().fill(counts);
    held().back().publish("state");
  });
  MUST(work.finish());
  SAME(target.values(), counts);
}

PROMISE(preparing_host_data_waits_for_no_gpu_work_and_keeps_its_timeout, "sim gpu") {
  const std::string total = new_total();
  add_from(GPUFERRY_HOST, total, counts);
  const Array source(counts, 0);
  LongWork work;
  const OnDevice current(0);
  work.start();
  SAME(Prepared::collect(total, 1).values(on_host), counts);

  const Wait wait;
  const Options options = wait.in(Options().timeout(Milliseconds(200)));
  gpuferry_prepared *prepared = nullptr;
  gpuferry_status status = GPUFERRY_PENDING;
  EVENTUALLY((status = gpuferry_prepare_read(space(), "absent", options, &prepared)) != GPUFERRY_PENDING);
  CHECK(status == GPUFERRY_TIMEOUT);
  work.begin(export_call("after", source)); // it blocks, so the work was pending throughout
  MUST(work.finish());
}
