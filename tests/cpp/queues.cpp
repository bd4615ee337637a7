// Queues, temporary spaces and ids through the C++ header.
#include "support.hpp"

#include <future>

TEST_CASE_FIXTURE(fixture, "a queue gives its values in order, and then says that it has no more") {
  const gf::queue made = gf::queue::make(space, "frames", 2), named(space, "frames");
  made.put(upload({1, 2}));
  named.put(upload({3, 4, 5}));
  CHECK_STATUS(timeout, made.put(upload({6}), 0s));
  made.close();
  CHECK_STATUS(closed, made.put(upload({6})));

  const gf::listing listed = space.list();
  const gf::queue_facts facts = listed[0].queue.value_or(gf::queue_facts{});
  CHECK((listed[0].ticket == made.key() && facts.depth == 2 && facts.capacity == 2 && facts.closed));
  CHECK(listed[0].size_bytes() == 5 * sizeof(float));

  floats first(2), second(3);
  CHECK_STATUS(mismatch, named.take(second));
  CHECK(named.take(first));
  CHECK(named.prepare_take().describe().size() == 3);
  gf::prepared_read take = named.prepare_take();
  take.fill(second);
  take.commit();
  CHECK((first == floats{1, 2} && second == floats{3, 4, 5}));
  CHECK_FALSE(named.take(first));
  CHECK_FALSE(named.prepare_take());
}

TEST_CASE_FIXTURE(fixture, "a take waits without end unless it has a timeout") {
  const gf::queue queue = gf::queue::make(space);
  floats value(1);
  CHECK_STATUS(timeout, queue.take(value, 1ms));
  auto taken = std::async(std::launch::async, [&] { return queue.take(value, gf::options().any_order()); });
  CHECK(taken.wait_for(50ms) == std::future_status::timeout);
  queue.put(upload({7}));
  CHECK((taken.get() && value == floats{7}));
}

TEST_CASE_FIXTURE(fixture, "an addition with an id is counted once") {
  const std::string total = space.new_total(gf::op::sum);
  for (const int id : {0, 1, 0})
    space.accumulate(total, upload({1, 2}), gf::options().id(id));
  floats sum(2);
  CHECK(space.collect(total, 0, sum) == 2);
  CHECK(sum == floats{2, 4});
}

TEST_CASE("a temporary space ends with its owner") {
  std::optional<gf::temporary_space> owner(std::in_place);
  const gf::space guest(owner->name());
  const floats value{1};
  guest.export_array("x", value);
  CHECK((owner->list().size() == 1 && !guest.has_ended()));
  owner.reset();
  CHECK_STATUS(keeper_lost, guest.describe("x"));
  CHECK(guest.has_ended());
}
