// Messages between the ranks of a group.
#include "support/group.hpp"

#include <thread>

namespace grouped {

PROMISE(messages_with_one_tag_arrive_in_order, "host sim gpu") {
  Team team(2);
  const auto spec = +[](int index) { return Spec{GPUFERRY_U16, {int64_t{index} * 3001}, uint64_t(index)}; };
  for (int index = 0; index < 12; ++index)
    team[0].call(send, spec(index), 1, index % 2 != 0 ? -5 : INT64_MAX);
  for (const int index : {1, 3, 0, 5, 2, 4, 6, 8, 10, 7, 9, 11})
    CHECK(team[1].call(receive, spec(index), 0, index % 2 != 0 ? -5 : INT64_MAX) == 0);
}

PROMISE(a_receive_from_any_rank_takes_the_oldest_and_names_its_sender, "host sim gpu") {
  Team team(3);
  for (const int sender : {2, 1, 2})
    team[sender].call(send, tiny.seeded(sender), 0, 0);
  team[2].leave();
  for (const int sender : {2, 1, 2})
    CHECK(team[0].call(receive, tiny.seeded(sender), GPUFERRY_ANY_RANK, 0) == sender);

  team[0].start(receive, tiny, GPUFERRY_ANY_RANK, 0);
  CHECK_FALSE(team[0].finishes_within(moment));
  team[1].call(send, tiny, 0, 0);
  CHECK(team[0].finish<int32_t>() == 1);
  team[1].kill();
  team[0].call(+[] {
    const Array target(tiny, self.device);
    REFUSED(gpuferry_group_receive(self.group, GPUFERRY_ANY_RANK, 0, target, usual(), nullptr, nullptr),
            PEER_LOST, "group");
  });
}

PROMISE(a_rank_that_sends_and_is_killed_loses_nothing, "host sim gpu") {
  Team team(2);
  team.run(sum, tiny);
  for (const Spec &spec : {tiny, in_pieces})
    team[0].call(send, spec, 1, 0);
  team[0].kill();
  team[1].call(+[] {
    receive(tiny, 0, 0);
    receive(in_pieces, 0, 0);
    CHECK(gpuferry_last_routes() == direct_route());
    const Array array(tiny, self.device);
    REFUSED(gpuferry_group_receive(self.group, 0, 0, array, usual(), nullptr, nullptr), PEER_LOST, "rank 0");
    REFUSED(gpuferry_group_send(self.group, array, 0, 0, usual()), PEER_LOST, "rank 0");
  });
}

PROMISE(a_receive_that_fails_leaves_the_message_and_the_group, "host sim gpu") {
  Team team(2);
  team[1].call(+[] {
    const Array target(tiny, self.device);
    const auto call = [&](const Options &options) {
      return gpuferry_group_receive(self.group, 0, 0, target, options, nullptr, nullptr);
    };
    REFUSED(call(Options()), TIMEOUT, "rank 0");
    Wait wait;
    REFUSED(wait.outlast(call, Options().timeout(Milliseconds(60))), TIMEOUT, "60 ms");
    CHECK(call(Wait().in(usual())) == GPUFERRY_PENDING);
    REFUSED(gpuferry_group_receive(self.group, 2, 0, target, usual(), nullptr, nullptr), INVALID_ARGUMENT,
            "no rank 2");
    REFUSED(gpuferry_group_send(self.group, target, -1, 0, usual()), INVALID_ARGUMENT, "negative");
  });
  team[0].call(send, middling, 1, 0);
  team[1].call(+[] {
    const Array wrong(tiny, self.device);
    REFUSED(gpuferry_group_receive(self.group, 0, 0, wrong, usual(), nullptr, nullptr), MISMATCH, "301x211",
            "still there");
    MUST(gpuferry_group_receive(self.group, 0, 0, nullptr, Options(), nullptr, Delivery().out()));
    Delivery delivery;
    MUST(gpuferry_group_receive(self.group, 0, 0, nullptr, Options(), nullptr, delivery.out()));
    SAME(delivery.values(), middling);
    REFUSED(gpuferry_group_receive(self.group, 0, 0, wrong, Options(), nullptr, nullptr), TIMEOUT, "group");
  });
  team.run(sum, tiny);
}

PROMISE(a_send_waits_only_once_1024_messages_are_unreceived, "host") {
  Team team(2);
  team[0].call(+[] {
    for (int index = 0; index < 1024; ++index)
      MUST(gpuferry_group_send(self.group, Array(tiny.seeded(index), self.device).filled(), 1, 0, Options()));
    REFUSED(gpuferry_group_send(self.group, Array(tiny, self.device), 1, 0, Options()), TIMEOUT, "rank 1");
  });
  team[0].start(send, tiny.seeded(1024), 1, 0);
  CHECK_FALSE(team[0].finishes_within(moment));
  team[1].call(+[] {
    for (int index = 0; index <= 1024; ++index)
      receive(tiny.seeded(index), 0, 0);
  });
  team[0].finish();
}

PROMISE(an_exchange_shifts_values_in_place_along_a_line_or_a_ring, "host sim gpu") {
  Team(3).run(+[] {
    for (const Spec &like : {tiny, in_pieces}) {
      for (const bool is_ring : {true, false}) {
        const int next = (self.rank + 1) % 3, last = (self.rank + 2) % 3;
        const int to = is_ring || next > 0 ? next : GPUFERRY_NO_RANK;
        const int from = is_ring || self.rank > 0 ? last : GPUFERRY_NO_RANK;
        const Array array(of_rank(like, self.rank), self.device);
        array.filled();
        int32_t sender = 9;
        MUST(Wait().outlast([&](const Options &options) {
          return gpuferry_group_exchange(self.group, array, to, from, 7, array, options, &sender, nullptr);
        }));
        CHECK(sender == from);
        SAME(array.values(), of_rank(like, from >= 0 ? from : self.rank));
      }
    }
    // A pause sent nothing twice.
    barrier();
    REFUSED(gpuferry_group_receive(self.group, GPUFERRY_ANY_RANK, 7, nullptr, Options(), nullptr,
                                   Delivery().out()),
            TIMEOUT, "group");
    barrier();
  });
}

PROMISE(threads_send_and_receive_beside_a_collective, "host sim gpu") {
  Team(2).run(+[] {
    constexpr int count = 40;
    std::thread receiver([] {
      for (int index = 0; index < count; ++index)
        receive(tiny.seeded(index), 1 - self.rank, 0);
    });
    for (int index = 0; index < count; ++index) {
      sum(tiny.seeded(index));
      send(tiny.seeded(index), 1 - self.rank, 0);
    }
    receiver.join();
  });
}

} // namespace grouped
