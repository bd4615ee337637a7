// Groups whose ranks are on several GPUs, on none, or kept off the mapped route.
#include "support/group.hpp"

namespace grouped {

// Gives the routes of the last all-reduce.
uint32_t make_every_kind_of_call() {
  for (int round = 0; round < 2; ++round) {
    const Spec like = middling.seeded(round);
    const Array source(of_rank(like, self.rank), self.device), target(like, self.device);
    MUST(gpuferry_group_broadcast(self.group, round, source.filled(), target, usual(), nullptr));
    SAME(target.values(), of_rank(like, round));
    Delivery joined;
    MUST(gpuferry_group_all_gather(self.group, 1, source, nullptr, usual(), joined.out()));
    SAME(joined.values(), plain_concat(1, of_all_ranks(like)));
    MUST(gpuferry_group_reduce(self.group, GPUFERRY_MIN, round, source, target, usual(), nullptr));
    if (self.rank == round)
      SAME(target.values(), plain_fold(GPUFERRY_MIN, 0, of_all_ranks(like)));
    send(like, (self.rank + 1) % self.size, 0);
    receive(like, GPUFERRY_ANY_RANK, 0);
    MUST(try_all_reduce(tiny, GPUFERRY_MEAN, Into::delivery, usual()));
    MUST(try_all_reduce(like, GPUFERRY_SUM, Into::source, usual().flags(GPUFERRY_RETURN_EARLY)));
  }
  return gpuferry_last_routes();
}

// Of all the ranks together.
uint32_t routes_of_every_kind_of_call(Team &team) {
  team.start(make_every_kind_of_call);
  uint32_t routes = 0;
  for (int rank = 0; rank < team.size(); ++rank)
    routes |= team[rank].finish<uint32_t>();
  return routes;
}

PROMISE(ranks_on_peers_read_each_other_in_place, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}});
  Team team({0, 1, 0, 1});
  CHECK(routes_of_every_kind_of_call(team) == (mapped | peer));
  team.run(sum, middling);
  const size_t launches = count_calls(0, "cuLaunchKernel");
  team.run(sum, middling);
  CHECK(count_calls(0, "cuLaunchKernel") == launches + 2);
  CHECK(stagers().empty());
  for (int rank = 0; rank < 4; ++rank)
    CHECK(gpus_with_a_context(team[rank].pid()) == Gpus{rank % 2});
  check_peer_access_was_never_enabled();
}

PROMISE(ranks_without_peer_access_need_no_stager, "sim") {
  simulate({{"GPUS", "3"}, {"PEER", "0>1"}});
  Team team({0, 1, 2});
  CHECK(routes_of_every_kind_of_call(team) == staged);
  CHECK(stagers().empty());
}

PROMISE(ranks_that_each_see_only_their_own_gpu_form_a_group, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}});
  Team team;
  for (const char *visible : {"0", "1"})
    team.add(0, seeing(visible));
  team.form();
  CHECK(routes_of_every_kind_of_call(team) == staged);
  CHECK(stagers().empty());
}

PROMISE(a_group_finds_out_that_its_peer_route_drops_data, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}, {"PEER_DROPS", "1"}});
  Team folding({0, 1}), sending({0, 1});
  folding.run(sum, middling);
  CHECK(routes_of_every_kind_of_call(folding) == staged);
  CHECK(routes_of_every_kind_of_call(sending) == staged);
}

PROMISE(a_group_works_on_a_driver_without_vmm_or_context_events, "sim") {
  simulate({{"VERSION", "11040"}, {"VMM", "off"}});
  Team team(2);
  CHECK(routes_of_every_kind_of_call(team) == staged);
  team.run(+[] {
    MUST(try_all_reduce({GPUFERRY_F32, {1100, 1001}}, GPUFERRY_SUM, Into::delivery, usual()));
  });
}

PROMISE(a_collective_waits_for_its_copy_where_the_driver_cannot_order_it, "sim") {
  simulate({{"VERSION", "12040"}});
  Team team(2);
  CHECK(routes_of_every_kind_of_call(team) == mapped);
}

PROMISE(ranks_with_a_gpu_and_without_form_a_group, "sim gpu") {
  Team team({0, GPUFERRY_HOST, 0});
  CHECK((routes_of_every_kind_of_call(team) & mapped) == 0);
  team.run(sum, in_pieces);
  CHECK(stagers().empty());
  if (backend() == Backend::sim)
    CHECK(count_calls(team[1].pid(), "cuInit") == 0);
}

PROMISE(a_rank_may_move_between_its_gpu_and_the_host, "sim gpu") {
  Team(3).run(+[] {
    for (int round = 0; round < 12; ++round) {
      self.device = (round >> self.rank & 1) != 0 ? GPUFERRY_HOST : 0;
      sum(middling.seeded(round));
    }
  });
}

PROMISE(off_the_mapped_route_a_large_fold_pins_little_and_launches_nothing, "sim gpu") {
  Team team(3, {{"GPUFERRY_ROUTES", "-mapped"}});
  team.run(+[] {
    for (const Into into : {Into::source, Into::delivery})
      MUST(try_all_reduce(in_pieces, GPUFERRY_SUM, into, usual()));
    sum(in_pieces.seeded(2));
    CHECK(gpuferry_last_routes() == staged);
    REFUSED(try_all_reduce(middling, GPUFERRY_SUM, Into::target, usual().routes(mapped)), NO_ROUTE, "staged");
  });
  CHECK(stagers().empty());
  if (backend() == Backend::sim) {
    CHECK(count_calls(0, "cuLaunchKernel") == 0);
    CHECK(most_pinned_bytes(team[1].pid()) <= 48 * MiB);
  }
}

// One rank has processors to spare on a small machine too.
PROMISE(a_large_fold_is_right_when_few_ranks_share_it_among_threads, "sim gpu") {
  for (const int size : {1, 2})
    Team(size, {{"GPUFERRY_ROUTES", "-mapped"}}).run(sum, in_pieces);
}

PROMISE(a_fold_that_finds_no_room_on_its_gpu_goes_through_the_host, "sim") {
  Team team(2);
  team.run(sum, tiny);
  team[1].call(fail_driver_calls, "cuMemCreate=2");
  team.run(sum, Spec{GPUFERRY_F32, {1100, 1001}});
  CHECK(team[0].call(+[] { return gpuferry_last_routes(); }) == staged);
}

} // namespace grouped
