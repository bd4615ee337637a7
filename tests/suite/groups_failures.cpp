// What a group does when a rank dies, leaves, is slow or gives up, and when the keeper or the driver fails.
#include "support/group.hpp"

namespace grouped {

void fail_to_sum(gpuferry_status status, const std::string &words) {
  const Array source(middling, self.device), target(middling, self.device);
  const Values untouched = target.values();
  refused(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, source.filled(), target, usual(), nullptr),
          status, {words}, "all_reduce", __FILE__, __LINE__);
  SAME(target.values(), untouched);
}

PROMISE(a_death_is_reported_while_the_keeper_is_paused_and_shrink_goes_on, "host sim gpu") {
  Team team(4);
  for (int round = 0; round < 3; ++round)
    team.run(sum, middling);
  team[0].call(send, tiny, 3, 0);
  freeze_process(the_keeper());
  team.kill(1);
  team.run(fail_to_sum, GPUFERRY_PEER_LOST, "rank 1 of group \"team\" has died");
  thaw_process(the_keeper());
  team.run(+[] {
    REFUSED(gpuferry_group_barrier(self.group, usual()), PEER_LOST, "shrunk", "rank 1");
    REFUSED(gpuferry_group_send(self.group, Array(tiny, self.device), 0, 0, usual()), PEER_LOST, "shrunk");
    if (self.rank == 3)
      receive(tiny, 0, 0);
    REFUSED(gpuferry_group_receive(self.group, 0, 0, nullptr, usual(), nullptr, Delivery().out()), PEER_LOST,
            "group");
    const int old_rank = self.rank;
    shrink();
    CHECK(self.size == 3);
    CHECK(self.rank == std::max(old_rank - 1, 0));
    sum(middling);
  });
}

PROMISE(a_collective_outlives_a_rank_that_has_done_its_part, "host sim gpu") {
  Team team(3);
  team.run(sum, tiny);
  const auto broadcast = +[] {
    const Array array(middling, self.device);
    MUST(gpuferry_group_broadcast(self.group, 0, self.rank == 0 ? &array.filled().view() : nullptr, array,
                                  usual(), nullptr));
    SAME(array.values(), middling);
  };
  team[0].start(broadcast);
  EVENTUALLY(mentions(listing(), "in broadcast, waiting for 1-2"));
  team.kill(0);
  team.run(broadcast);
  team.run(fail_to_sum, GPUFERRY_PEER_LOST, "rank 0");
}

PROMISE(a_death_concerns_only_the_messages_that_need_that_rank, "host") {
  Team team(4);
  team.kill(3);
  team[0].call(send, tiny, 1, 0);
  team[1].call(receive, tiny, 0, 0);

  // A line of ranks, of which only the last notices. Its shrinking frees the next.
  team.run(+[] {
    const Array target(tiny, self.device);
    REFUSED(gpuferry_group_receive(self.group, self.rank + 1, 0, target, usual(), nullptr, nullptr),
            PEER_LOST, "rank " + std::to_string(self.rank + 1));
    shrink();
    sum(tiny);
  });
}

PROMISE(a_timeout_names_the_missing_ranks_and_reaches_those_too, "host sim gpu") {
  Team team(4);
  team[0].call(+[] {
    REFUSED(gpuferry_group_barrier(self.group, Options().timeout(Milliseconds(50))), TIMEOUT,
            "ranks 1, 2 and 3");
    gpuferry_group *smaller = nullptr;
    REFUSED(gpuferry_group_shrink(self.group, Options().timeout(Milliseconds(20)), &smaller), TIMEOUT,
            "ranks 1, 2 and 3");
  });
  team.run(fail_to_sum, GPUFERRY_TIMEOUT, "ranks 1, 2 and 3");
  team[2].call(leave);
  team.forget(2);
  team.run(shrink);
  team.run(sum, middling);
}

PROMISE(a_suspended_rank_is_not_a_dead_one, "host") {
  Team team(2);
  freeze_process(team[1].pid());
  team[0].start(sum, tiny);
  CHECK_FALSE(team[0].finishes_within(4 * moment));
  thaw_process(team[1].pid());
  team[1].call(sum, tiny);
  team[0].finish();
}

PROMISE(a_cancelled_collective_never_pairs_with_a_later_one, "host sim gpu") {
  Team team(2);
  team[0].call(+[] {
    Wait wait;
    CHECK(gpuferry_group_barrier(self.group, wait.in(usual())) == GPUFERRY_PENDING);
    REFUSED(gpuferry_group_barrier(self.group, usual()), INVALID_ARGUMENT, "under way");
  });
  team.run(fail_to_sum, GPUFERRY_PEER_LOST, "rank 0 of group \"team\" gave a collective up");
  team.run(+[] {
    gpuferry_group *smaller = nullptr;
    if (self.rank == 1)
      pause_for(moment);
    MUST(Wait().outlast(
        [&](const Options &options) { return gpuferry_group_shrink(self.group, options, &smaller); }));
    leave();
    self.group = smaller;
    sum(middling);
  });
}

PROMISE(a_cancelled_join_frees_its_seat, "host") {
  gpuferry_group *group = nullptr;
  CHECK(gpuferry_group_join(space(), "team", 0, 2, Wait().in(usual()), &group) == GPUFERRY_PENDING);
  Team(2).run(sum, tiny);
}

PROMISE(a_fold_that_fails_in_pieces_says_that_its_target_is_spoiled, "sim") {
  Team team({0, GPUFERRY_HOST});
  team.run(sum, in_pieces);
  team.run(+[] {
    const Array array(in_pieces, self.device);
    fail_driver_calls(self.rank == 0 ? "cuMemcpyAsync@5" : "");
    REFUSED(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array, usual(), nullptr), CUDA_ERROR,
            "rank 0", "unspecified");
    sum(in_pieces.seeded(2));
  });
}

PROMISE(a_failed_cuda_call_fails_the_collective_on_every_rank, "sim") {
  Team team(3);
  team.run(sum, middling);
  team[1].call(fail_driver_calls, "cuMemcpyAsync@1");
  team.run(fail_to_sum, GPUFERRY_CUDA_ERROR, "rank 1: cuMemcpyAsync");
  team.run(fail_driver_calls, "cuLaunchKernel");
  team.run(fail_to_sum, GPUFERRY_CUDA_ERROR, "cuLaunchKernel");
  team.run(fail_driver_calls, "");
  team.run(sum, middling);
}

PROMISE(a_group_outlives_a_device_reset, "sim gpu") {
  Team(2).run(+[] {
    for (const uint32_t routes : {0U, staged}) {
      self.routes = routes;
      const Array &array = lasting_array(middling, 0);
      const Options early = usual().flags(GPUFERRY_RETURN_EARLY);
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array, early, nullptr));
      reset_device(0);
      sum(middling);
    }
  });
}

PROMISE(a_warm_group_outlives_its_keeper, "host sim gpu") {
  Team team(2);
  for (int round = 0; round < 3; ++round)
    team.run(sum, middling);
  kill_process(the_keeper());
  team.run(sum, middling);
  team.run(+[] {
    REFUSED(try_all_reduce({GPUFERRY_F32, {1100, 1001}}, GPUFERRY_SUM, Into::target, usual()), KEEPER_LOST,
            "keeper");
  });
  team.run(sum, middling);
}

PROMISE(a_groups_memory_goes_with_its_last_rank, "host") {
  space();
  Team team(2);
  team.run(sum, in_pieces);
  team[0].call(send, in_pieces, 1, 0);
  team.kill(0);
  CHECK(mentions(listing(), "held"));
  team[0].call(leave);
  CHECK_FALSE(mentions(listing(), "held"));
  EVENTUALLY(shared_memory_bytes(team[0].pid()) + shared_memory_bytes(the_keeper()) == 0);
}

PROMISE(every_rank_hears_that_one_is_capturing_a_graph, "sim gpu") {
  Team team(2);
  team.run(+[] {
    const Array array(middling, 0);
    array.filled();
    const OnDevice on_device(0);
    cu::Stream stream = nullptr;
    cu::driver().cuStreamCreate(&stream, cu::stream_non_blocking);
    if (self.rank == 1)
      cu::driver().cuStreamBeginCapture(stream, cu::capture_global);
    REFUSED(
        gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array, usual().stream(stream), nullptr),
        INVALID_ARGUMENT, "rank 1", "capturing");
    void *graph = nullptr;
    if (self.rank == 1)
      CHECK(cu::driver().cuStreamEndCapture.status(stream, &graph) == cu::success);
  });
  team.run(sum, middling);
}

} // namespace grouped
