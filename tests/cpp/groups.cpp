// Groups. The ranks are threads here.
#include "support.hpp"

#include <future>
#include <thread>

static_assert(!std::is_copy_constructible_v<gf::group> && std::is_nothrow_move_assignable_v<gf::group>);
static_assert(!std::is_copy_constructible_v<gf::delivery> &&
              std::is_nothrow_move_constructible_v<gf::delivery>);

namespace {

template <class Work> void on_two_ranks(const gf::space &space, const gf::options &joining, Work work) {
  const auto run = [&](int rank) {
    gf::group group(space, "pair", rank, 2, joining);
    REQUIRE((group.rank() == rank && group.size() == 2));
    work(group, static_cast<float>(rank));
  };
  auto second = std::async(std::launch::async, run, 1);
  run(0);
  second.get();
}

floats taken_from(gf::delivery &results, std::size_t index = 0) {
  floats values(results.describe(index).size());
  results.fill(index, values);
  return values;
}

} // namespace

TEST_CASE_FIXTURE(fixture, "a group's collectives fill their targets") {
  on_two_ranks(space, 60s, [&](gf::group &group, float rank) {
    const auto own = upload({1 + rank, 10 * rank}), pair = upload({0, 0}), four = upload({0, 0, 0, 0});
    CHECK(group.all_reduce(gf::op::sum, own, pair, gf::options().return_early()).size() == 0);
    group.finish();
    CHECK(download(pair) == floats{3, 10});
    group.reduce(gf::op::max, 1, own, pair);
    CHECK(download(pair) == floats{rank == 1 ? 2.F : 3.F, 10});
    group.broadcast(0, own, pair);
    CHECK(download(pair) == floats{1, 0});
    group.gather(0, 1, own, four);
    CHECK(download(four) == floats{rank, 0, 2 * rank, 10 * rank});
    group.all_gather(0, own, four);
    CHECK(download(four) == floats{1, 0, 2, 10});
    const floats first{5, 6}, second{7, 8};
    rank == 1 ? group.scatter(1, {first, second}, pair) : group.scatter(1, {}, pair);
    CHECK(download(pair) == (rank == 0 ? first : second));
    group.all_reduce(gf::op::mean, own, own, gf::options().weights({1 + 2 * rank}));
    CHECK(download(own) == floats{1.75, 7.5});
  });
}

TEST_CASE_FIXTURE(fixture, "a result with no target is in the delivery") {
  on_two_ranks(space, 60s, [&](gf::group &group, float rank) {
    const floats own(group.rank() == 0 ? 1U : 2U, 4 + rank);
    gf::delivery results = group.all_gather(gf::no_axis, own, {});
    REQUIRE(results.size() == 2);
    CHECK(results.sender() == gf::no_rank);
    CHECK(taken_from(results, 0) == floats{4});
    CHECK(taken_from(results, 1) == floats{5, 5});
    CHECK_STATUS(invalid_argument, results.describe(2));
    CHECK(group.gather(0, 1, own, {}).size() == static_cast<std::size_t>(group.rank()));
    CHECK_STATUS(gone, taken_from(results));

    results = rank == 1 ? group.broadcast(1, own, {}) : group.broadcast(1, {}, {});
    CHECK(taken_from(results) == floats{5, 5});
    floats empty; // which is an array, unlike {}
    CHECK(group.all_reduce(gf::op::sum, empty, empty).size() == 0);
  });
}

TEST_CASE_FIXTURE(fixture, "a group takes trees") {
  on_two_ranks(space, 60s, [&](gf::group &group, float rank) {
    const auto weights = upload({rank, 2});
    floats loss{3 * rank};
    gf::tree model;
    model.add(gf::tree::root, "weights", weights);
    model.add(gf::tree::root, "loss", loss);
    group.all_reduce(gf::op::sum, model, model);
    CHECK(download(weights) == floats{1, 4});
    CHECK(loss == floats{3});

    gf::delivery results = group.all_reduce(gf::op::sum, model, {});
    CHECK_STATUS(mismatch, results.describe());
    gf::tree described = results.describe_tree();
    described.set_array(described.find({"weights"}), weights);
    described.set_array(described.find({"loss"}), loss);
    results.fill(0, described);
    CHECK(download(weights) == floats{2, 8});
    CHECK(loss == floats{6});
  });
}

TEST_CASE_FIXTURE(fixture, "a message tells its sender") {
  on_two_ranks(space, 60s, [&](gf::group &group, float rank) {
    const int other = 1 - group.rank();
    floats value{rank};
    group.send(value, other, 7);
    CHECK_STATUS(timeout, group.receive(other, 8, value, 0ms));
    gf::delivery message = group.receive(gf::any_rank, 7, {});
    CHECK(message.sender() == other);
    CHECK(taken_from(message) == floats{1 - rank});
    CHECK(group.exchange(value, other, other, 0, value).sender() == other);
    CHECK(value == floats{1 - rank});

    const int to = rank == 0 ? 1 : gf::no_rank, from = rank == 0 ? gf::no_rank : 0;
    CHECK(group.exchange(value, to, from, 0, value).sender() == from);
    CHECK(value == floats{1});
  });
}

TEST_CASE_FIXTURE(fixture, "a group's call has the join's timeout, or waits without end") {
  on_two_ranks(space, {}, [&](gf::group &group, float rank) {
    std::this_thread::sleep_for(rank == 0 ? 50ms : 0ms);
    floats value{1};
    group.all_reduce(gf::op::sum, value, value, gf::options().saturate());
    CHECK(value == floats{2});
  });
  CHECK_STATUS(timeout, gf::group(space, "pair", 0, 2, 10ms));
  floats value{1};
  const gf::group alone(space, "alone", 0, 1, 100ms);
  CHECK_STATUS(timeout, alone.receive(0, 0, value));
  CHECK_STATUS(timeout, alone.shrink().receive(0, 0, value));
}

TEST_CASE_FIXTURE(fixture, "every rank hears a refusal, and those that are left go on") {
  on_two_ranks(space, 60s, [&](gf::group &group, float rank) {
    CHECK_THROWS_WITH(rank == 0 ? group.refuse(gf::status::limit, "100% full") : group.barrier(),
                      doctest::Contains("rank 0: 100% full"));
    group.barrier();
    if (rank == 0) {
      group.close();
      CHECK_FALSE(group);
      CHECK_STATUS(invalid_argument, group.barrier());
      return;
    }
    CHECK_STATUS(peer_lost, group.barrier());
    group = group.shrink();
    CHECK((group.rank() == 0 && group.size() == 1));
    group.barrier();
  });
}
