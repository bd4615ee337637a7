// A queue hands each value to exactly one taker, oldest first.
#include "support/queues.hpp"
#include "support/storm_base.hpp"
#include "support/trees.hpp"

#include <atomic>

namespace {

constexpr size_t producer_count = 4, taker_count = 4, most_values = 100'000;
constexpr uint64_t crowd_capacity = 8, crowd_length = 131;

using Arrivals = std::array<std::atomic<uint8_t>, most_values + 1>; // by number

// Producer p puts the numbers p + 1, p + 5 and so on.
void produce_numbers(const std::string &queue, size_t producer, size_t count) {
  const Array source(spec_for(crowd_length), place());
  for (uint64_t number = producer + 1; number <= count; number += producer_count) {
    write_values(source.view(), number);
    MUST(gpuferry_put(space(), queue.c_str(), source, nullptr));
  }
}

void take_numbers(const std::string &queue) {
  auto &arrivals = shared_in<Arrivals>("arrivals");
  const Array target(spec_for(crowd_length), place());
  std::array<uint64_t, producer_count> last{};
  gpuferry_status status = GPUFERRY_OK;
  while ((status = gpuferry_take(space(), queue.c_str(), target, nullptr)) == GPUFERRY_OK) {
    const uint64_t number = seed_in(target.view());
    ++arrivals.at(number);
    REQUIRE(std::exchange(last[number % producer_count], number) < number);
  }
  REFUSED(status, CLOSED, "closed");
}

void pass_numbers_through_a_crowd(size_t count) {
  simulate({{"LOG", "0"}});
  const auto &arrivals = shared_in<Arrivals>("arrivals");
  const std::string queue = new_queue(crowd_capacity);
  std::array<Worker, producer_count> producers;
  std::array<Worker, taker_count> takers;
  for (size_t producer = 0; producer < producer_count; ++producer)
    producers[producer].start(produce_numbers, queue, producer, count);
  for (Worker &taker : takers)
    taker.start(take_numbers, queue);
  for (Worker &producer : producers) {
    while (!producer.finishes_within(Milliseconds(5)))
      REQUIRE(listed(queue).entry.size_bytes <= crowd_capacity * spec_for(crowd_length).size_bytes());
    producer.finish();
  }
  close_queue(queue);
  for (Worker &taker : takers)
    taker.finish();
  CHECK(std::count(arrivals.begin() + 1, arrivals.begin() + 1 + count, 1) == count);
  CHECK(memory_figure("live_bytes") == 0);
}

void enqueue_series(const std::string &queue, const Spec &like, size_t count) {
  for (const Spec &spec : series(like, count))
    enqueue(queue, spec, patiently);
}

} // namespace

PROMISE(a_queue_gives_values_of_any_shape_oldest_first_after_their_producer_has_gone, "host sim gpu") {
  const std::string queue = new_queue();
  const std::vector<Spec> specs{
      small, large, {GPUFERRY_I16, {0, 3}}, {GPUFERRY_COMPLEX_F32, {}}, small.seeded(2)};
  for (const Target target : {Target{}, on_host}) {
    Worker producer;
    for (const Spec &spec : specs)
      producer.call(enqueue, queue, spec, spec.seed == 2 ? resident() : Options());
    producer.kill();
    for (const Spec &spec : specs)
      SAME(dequeued(queue, target), spec);
  }
  REFUSED(try_take(queue, small), TIMEOUT, "no value");
  EVENTUALLY(memory_figure("held_bytes") == 0);
}

PROMISE(a_queue_carries_trees_among_its_arrays, "host sim gpu") {
  const std::string queue = new_queue();
  Worker producer;
  producer.call(
      +[](const std::string &key) {
        for (const uint64_t seed : {1, 2})
          MUST(gpuferry_put(space(), key.c_str(), Tree(model_leaves(seed)).filled(), nullptr));
        enqueue(key, small);
      },
      queue);
  producer.leave();
  gpuferry_prepared *unaware = nullptr;
  REFUSED(gpuferry_prepare_take(space(), queue.c_str(), nullptr, &unaware), MISMATCH, "GPUFERRY_TREES");
  for (const uint64_t seed : {1, 2}) {
    const Tree target(model_leaves(seed));
    MUST(gpuferry_take(space(), queue.c_str(), target, nullptr));
    SAME_TREE(target.contents(), contents_of(model_leaves(seed)));
  }
  expect_next(queue, small);
}

PROMISE(a_queues_values_take_every_route, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}});
  const std::string queue = new_queue();
  Worker producer;
  for (const auto &[route, device] : {std::pair(mapped, 0), {peer, 1}, {staged, 1}, {by_host, 1}}) {
    const Spec spec = large.seeded(route);
    producer.call(enqueue, queue, spec, route == by_host ? Options().routes(by_host) : resident());
    SAME(dequeued(queue, {device}, Options().routes(route)), spec);
    CHECK(gpuferry_last_routes() == route);
  }
}

PROMISE(four_producers_and_four_takers_pass_each_value_once_and_in_order, "host sim gpu") {
  pass_numbers_through_a_crowd(600);
}

PROMISE(four_producers_and_four_takers_pass_100000_values, "host sim gpu long") {
  pass_numbers_through_a_crowd(most_values);
}

PROMISE(a_put_waits_for_room_before_it_takes_memory, "host sim gpu") {
  constexpr Spec block{GPUFERRY_U64, {5 * MiB / 8}};
  const std::string queue = new_queue(2);
  Worker producer;
  producer.start(enqueue_series, queue, block, 4);
  EVENTUALLY(depth_of(queue) == 2);
  const uint64_t held_when_full = memory_figure("held_bytes");
  CHECK(held_when_full < 3 * block.size_bytes());
  REFUSED(try_enqueue(queue, block), TIMEOUT, "full");
  REFUSED(try_enqueue(queue, block, Options().timeout(Milliseconds(20))), TIMEOUT, "full");
  {
    const Prepared being_taken = prepared_take(queue);
    pause_for(moment);
    CHECK(depth_of(queue) == 2);
  }
  for (const Spec &spec : series(block, 4)) {
    CHECK(memory_figure("held_bytes") <= held_when_full);
    expect_next(queue, spec);
  }
  producer.finish();
}

PROMISE(closing_a_queue_stops_puts_at_once_and_takes_when_it_is_empty, "host sim gpu") {
  const std::string queue = new_queue(1);
  enqueue(queue, small);
  Worker producer, taker;
  producer.start(
      +[](const std::string &key) { return try_enqueue(key, small, patiently); }, queue);
  CHECK_FALSE(producer.finishes_within(moment));
  close_queue(queue);
  close_queue(queue);
  CHECK(producer.finish<gpuferry_status>() == GPUFERRY_CLOSED);
  REFUSED(try_enqueue(queue, small), CLOSED, "closed");

  const Prepared last = prepared_take(queue);
  taker.start(
      +[](const std::string &key) { return try_take(key, small, patiently); }, queue);
  CHECK_FALSE(taker.finishes_within(moment));
  SAME(last.values(), small);
  MUST(gpuferry_prepared_commit(last));
  CHECK(taker.finish<gpuferry_status>() == GPUFERRY_CLOSED);
  REFUSED(try_take(queue, small), CLOSED, "closed");
}

PROMISE(a_take_with_no_options_waits_for_the_name_and_the_value, "host") {
  Worker taker;
  taker.start(+[] {
    const Array target(small, place());
    MUST(gpuferry_take(space(), "frames", target, nullptr));
    SAME(target.values(), small);
  });
  REFUSED(try_take("frames", small), NOT_FOUND, "frames", "no queue");
  REFUSED(try_enqueue("frames", small, Options().timeout(moment)), TIMEOUT, "frames");
  new_queue(0, {}, "frames");
  CHECK_FALSE(taker.finishes_within(moment));
  enqueue("frames", small);
  taker.finish();
}

PROMISE(a_queue_ends_with_its_values_when_it_is_released_or_its_lifetime_is_over, "host sim") {
  Worker maker, taker;
  const std::string released = new_queue(), mortal = maker.call(+[] {
    return new_queue(0, Options().lifetime(GPUFERRY_LIFETIME_PROCESS));
  });
  enqueue(mortal, large);
  taker.start(
      +[](const std::string &key) { return try_take(key, small, patiently); }, released);
  CHECK_FALSE(taker.finishes_within(moment));
  release(released);
  CHECK(taker.finish<gpuferry_status>() == GPUFERRY_GONE);
  maker.kill();
  EVENTUALLY(listed_tickets().empty());
  REFUSED(try_enqueue(mortal, small), GONE, "released");
  CHECK(memory_figure("live_bytes") == 0);
}

PROMISE(a_queue_is_told_from_arrays_and_totals, "host") {
  const std::string queue = new_queue(0, {}, "queue"), array = put(small), total = new_total();
  for (const std::string &key : {queue, std::string("queue")}) {
    REFUSED(status_of(key), MISMATCH, "is a queue");
    REFUSED(try_add(key, small), MISMATCH, "is a queue");
    REFUSED(try_collect(key, 0, small), MISMATCH, "is a queue");
  }
  for (const std::string &key : {array, total}) {
    REFUSED(try_enqueue(key, small), MISMATCH, "not a queue");
    REFUSED(try_take(key, small), MISMATCH, "not a queue");
    REFUSED(gpuferry_close_queue(space(), key.c_str(), nullptr), MISMATCH, "not a queue");
  }
  REFUSED(gpuferry_new_queue(space(), "queue", 0, Options().flags(GPUFERRY_NO_REPLACE), nullptr), EXISTS,
          "taken");
  REFUSED(gpuferry_put(space(), queue.c_str(), nullptr, nullptr), INVALID_ARGUMENT, "NULL");
  REFUSED(gpuferry_take(space(), nullptr, Array(small, place()), nullptr), INVALID_ARGUMENT, "NULL");
  CHECK(listed_tickets().size() == 3);
}

PROMISE(listings_show_a_queues_depth_and_bytes, "host sim") {
  const std::string queue = new_queue(16, {}, "frames");
  enqueue(queue, small);
  enqueue(queue, large);
  const gpuferry_entry entry = listed(queue).entry;
  const uint64_t size_bytes = small.size_bytes() + large.size_bytes();
  CHECK((entry.queue == GPUFERRY_QUEUE_OPEN && entry.depth == 2 && entry.capacity == 16));
  CHECK((entry.size_bytes == size_bytes && entry.array.type == GPUFERRY_U8 && entry.op == 0));
  CHECK(spec_of(entry.array).size_bytes() == size_bytes);
  CHECK(listed(put(small)).entry.queue == 0);

  close_queue(queue);
  CHECK(listed(queue).entry.queue == GPUFERRY_QUEUE_CLOSED);
  const std::string table = run_program(gpuferry_command({"ls"})).output,
                    json = run_program(gpuferry_command({"ls", "--json"})).output;
  for (const char *phrase : {"queue (closed)", "depth 2 of 16", "3.1 MiB"})
    CHECK_MESSAGE(mentions(table, phrase), table);
  for (const std::string &phrase : Words{"\"depth\": 2", "\"closed\": true", std::to_string(size_bytes)})
    CHECK_MESSAGE(mentions(json, phrase), json);
}
