// Groups: forming one, what each collective gives, and what a warm round costs.
#include "support/group.hpp"

namespace grouped {

PROMISE(every_rank_gets_the_left_fold_of_every_type, "host sim gpu") {
  Team(3).run(+[] {
    uint64_t seed = 0;
    for (const int32_t type : all_types) {
      for (const int32_t op : all_ops) {
        if (is_complex(type) && (op == GPUFERRY_MIN || op == GPUFERRY_MAX))
          continue;
        const Options options = usual().flags(++seed % 2 != 0 ? GPUFERRY_SATURATE | GPUFERRY_OMIT_NAN : 0);
        const Spec like{type, {seed % 4 == 0 ? 23001 : 37}, seed};
        MUST(try_all_reduce(like, op, static_cast<Into>(seed % 3), options));
      }
    }
  });
}

PROMISE(an_all_reduce_of_any_size_can_work_in_place_or_be_delivered, "host sim gpu") {
  Team(3).run(+[] {
    uint64_t seed = 0;
    for (const Spec &like : {Spec{GPUFERRY_F32, {0, 3}}, Spec{GPUFERRY_I16, {}}, tiny, middling})
      for (const Into into : {Into::target, Into::source, Into::delivery})
        MUST(try_all_reduce(like.seeded(++seed), GPUFERRY_SUM, into, usual()));
    MUST(try_all_reduce(in_pieces, GPUFERRY_SUM, Into::source, usual()));
    CHECK(gpuferry_last_routes() == direct_route());
    // The result has eight times the bytes.
    MUST(try_all_reduce({GPUFERRY_I8, {600, 1001}}, GPUFERRY_MEAN, Into::delivery, usual()));
  });
}

PROMISE(a_group_of_one_gives_its_own_values, "host sim gpu") {
  join("alone", 0, 1, place());
  for (const Spec &like : {tiny, middling})
    sum(like);
  send(tiny, 0, 0);
  CHECK(receive(tiny, GPUFERRY_ANY_RANK, 0) == 0);
  leave();
}

PROMISE(only_the_root_gets_a_reduction_or_a_gather, "host sim gpu") {
  Team(3).run(+[] {
    for (const Spec &like : {tiny, middling, Spec{GPUFERRY_F32, {1100, 1001}}}) {
      const int root = static_cast<int>(like.count() % 3);
      const Array source(of_rank(like, self.rank), self.device), target(like, self.device);
      const Values untouched = target.values();
      MUST(gpuferry_group_reduce(self.group, GPUFERRY_MAX, root, source.filled(), target, usual(), nullptr));
      SAME(target.values(), self.rank == root ? plain_fold(GPUFERRY_MAX, 0, of_all_ranks(like)) : untouched);

      Delivery joined;
      MUST(gpuferry_group_gather(self.group, 1, root, source, nullptr, usual(), joined.out()));
      REQUIRE(gpuferry_delivery_count(joined) == (self.rank == root ? 1 : 0));
      if (self.rank == root)
        SAME(joined.values(), plain_concat(1, of_all_ranks(like)));
    }
  });
}

PROMISE(a_broadcast_tells_the_others_its_shape, "host sim gpu") {
  Team(3).run(+[] {
    int root = 0;
    for (const Spec &spec :
         {tiny, middling, in_pieces, Spec{GPUFERRY_F8_E5M2, {9}}, Spec{GPUFERRY_U8, {0}}}) {
      root = (root + 1) % self.size;
      const Array source(spec, self.device), target(spec, self.device, 1);
      const gpuferry_array *given = self.rank == root ? &source.filled().view() : nullptr;
      Delivery delivery;
      MUST(gpuferry_group_broadcast(self.group, root, given, nullptr, usual(), delivery.out()));
      SAME(delivery.values(), spec);
      MUST(gpuferry_group_broadcast(self.group, root, given, given != nullptr ? nullptr : &target.view(),
                                    usual(), nullptr));
      if (given == nullptr)
        SAME(target.values(), spec);
      REFUSED(gpuferry_delivery_fill(delivery, 0, target, nullptr), GONE, "next collective");
    }
  });
}

PROMISE(gathered_and_scattered_values_may_differ_in_size, "host sim gpu") {
  Team(4).run(+[] {
    const auto rows = [](int rank) { return Spec{GPUFERRY_I32, {int64_t{rank} * 1000, 3}, uint64_t(rank)}; };
    const auto odd = [](int rank) {
      return Spec{all_types[size_t{3} * rank], {rank + 1, 2, rank}, uint64_t(rank)};
    };
    const Values all_rows = plain_concat(0, {rows(0), rows(1), rows(2), rows(3)});
    const Array own_rows(rows(self.rank), self.device), joined(all_rows.spec, self.device);
    MUST(gpuferry_group_all_gather(self.group, 0, own_rows.filled(), joined, usual(), nullptr));
    SAME(joined.values(), all_rows);

    Delivery list;
    const Array own(odd(self.rank), self.device);
    MUST(gpuferry_group_all_gather(self.group, GPUFERRY_NO_AXIS, own.filled(), nullptr, usual(), list.out()));
    REQUIRE(gpuferry_delivery_count(list) == 4);
    for (int rank = 0; rank < 4; ++rank)
      SAME(list.values(rank), odd(rank));
    REFUSED(gpuferry_delivery_describe(list, 4, nullptr), INVALID_ARGUMENT, "there are 4");

    const Array a(rows(0), self.device), b(rows(1), self.device), c(rows(2), GPUFERRY_HOST),
        d(rows(3), self.device);
    const std::array<gpuferry_array, 4> parts = {a.filled().view(), b.filled().view(), c.filled().view(),
                                                 d.filled().view()};
    const Array part(rows(self.rank), self.device);
    MUST(gpuferry_group_scatter(self.group, 2, self.rank == 2 ? parts.data() : nullptr, 4, part, usual(),
                                nullptr));
    SAME(part.values(), rows(self.rank));
  });
}

PROMISE(ranks_may_differ_in_order_and_in_being_complex, "host sim gpu") {
  Team(3).run(+[] {
    for (const Spec &like : {tiny, middling}) {
      std::vector<Values> all = of_all_ranks(like);
      const Values own = self.rank == 1 ? plain_reorder(all[1]) : all[self.rank];
      const Array array(own.spec, self.device);
      upload(array.view(), own);
      REFUSED(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array, usual(), nullptr), MISMATCH,
              "rank 1", "row-major");
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array,
                                     usual().flags(GPUFERRY_ANY_ORDER), nullptr));
      Values total = plain_fold(GPUFERRY_SUM, 0, all),
             expected = self.rank == 1 ? plain_reorder(total) : total;
      expected.computed = true;
      SAME(array.values(), expected);

      all[2] = Spec{GPUFERRY_COMPLEX_F32, like.shape};
      Delivery delivery;
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM,
                                     Array(all[self.rank].spec, self.device).filled(), nullptr, usual(),
                                     delivery.out()));
      SAME(delivery.values(), plain_fold(GPUFERRY_SUM, 0, all));
    }
  });
}

PROMISE(a_collective_takes_and_fills_every_other_element, "host sim gpu") {
  Team(2).run(+[] {
    for (const int64_t count : {9, 40000, 1100000}) {
      const Spec pairs{GPUFERRY_I32, {2, count}};
      const Array both(of_rank(pairs, self.rank), self.device);
      const int64_t stride = 2;
      gpuferry_array firsts = Spec{GPUFERRY_I32, {count}}.at(both.filled().data(), self.device);
      firsts.strides = &stride;
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, &firsts, &firsts, usual(), nullptr));
      Values expected(of_rank(pairs, self.rank));
      const Values total = plain_fold(GPUFERRY_SUM, 0, of_all_ranks(pairs));
      for (size_t at = 0; at < total.bytes.size(); at += 8)
        std::memcpy(&expected.bytes[at], &total.bytes[at], 4);
      SAME(both.values(), expected);
    }
  });
}

PROMISE(all_ranks_hear_of_a_disagreement_and_the_group_goes_on, "host sim gpu") {
  Team(3).run(+[] {
    gpuferry_group *group = self.group;
    const bool is_odd = self.rank == 2;
    const Array x(middling, self.device), out(middling, self.device), other(tiny, self.device);
    const Values untouched = out.values();
    const auto reduce = [&](int32_t op, const gpuferry_array *source, const gpuferry_array *target,
                            const Options &options = usual()) {
      return gpuferry_group_all_reduce(group, op, source, target, options, nullptr);
    };
    x.filled();
    REFUSED(is_odd ? gpuferry_group_barrier(group, usual()) : reduce(GPUFERRY_SUM, x, out), MISMATCH,
            "rank 2 called barrier", "rank 0 called all_reduce");
    REFUSED(reduce(is_odd ? GPUFERRY_MAX : GPUFERRY_SUM, x, out), MISMATCH, "max", "sum");
    REFUSED(gpuferry_group_broadcast(group, is_odd ? 1 : 0, x, out, usual(), nullptr), MISMATCH,
            "rank 1 as the root");
    REFUSED(reduce(GPUFERRY_SUM, is_odd ? other : x, is_odd ? other : out), MISMATCH, "rank 2", "5x7",
            "301x211");
    REFUSED(reduce(GPUFERRY_SUM, x, is_odd ? other : out), MISMATCH, "rank 2", "target");

    const gpuferry_array nowhere = middling.at(reinterpret_cast<void *>(4096), self.device); // NOLINT
    REFUSED(reduce(GPUFERRY_SUM, is_odd ? &nowhere : &x.view(), out), BAD_POINTER, "rank 2", "0x1000");
    REFUSED(reduce(is_odd ? 99 : GPUFERRY_SUM, x, out), INVALID_ARGUMENT, "rank 2", "99");
    REFUSED(reduce(GPUFERRY_SUM, x, is_odd ? nullptr : &out.view()), INVALID_ARGUMENT, "rank 2", "NULL");
    REFUSED(reduce(GPUFERRY_SUM, x, out, usual().flags(is_odd ? 1U << 31U : 0)), INVALID_ARGUMENT, "rank 2",
            "flag");
    REFUSED(gpuferry_group_broadcast(group, 3, x, out, usual(), nullptr), INVALID_ARGUMENT, "root",
            "no rank 3");
    REFUSED(gpuferry_group_scatter(group, 2, x, 1, out, usual(), nullptr), INVALID_ARGUMENT,
            "1 values for 3 ranks");
    const std::string reason = "x.net{3} is 100% a function handle" + std::string(5000, '!');
    REFUSED(is_odd ? gpuferry_group_refuse(group, GPUFERRY_LIMIT, reason.c_str(), usual())
                   : reduce(GPUFERRY_SUM, x, out),
            LIMIT, "rank 2: x.net{3} is 100% a function handle");
    SAME(out.values(), untouched);
    sum(middling);
  });
}

PROMISE(the_first_rank_decides_whether_integers_saturate, "host sim gpu") {
  Team(3).run(+[] {
    for (const Spec &like : {Spec{GPUFERRY_I8, {50}}, Spec{GPUFERRY_I8, {50000}}}) {
      const Array array(of_rank(like, self.rank), self.device);
      const Options options = usual().flags(self.rank == 0 ? GPUFERRY_SATURATE : 0);
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array.filled(), array, options, nullptr));
      SAME(array.values(), plain_fold(GPUFERRY_SUM, GPUFERRY_SATURATE, of_all_ranks(like)));
    }
  });
}

PROMISE(a_join_fails_at_once_if_it_cannot_be_right, "host") {
  Worker first;
  first.start(join, "solver", 1, 3, GPUFERRY_HOST);
  EVENTUALLY(mentions(listing(), "in join, waiting for 0, 2"));
  gpuferry_group *group = nullptr;
  const auto try_join = [&](const char *name, int rank, int size, const Options &options = usual()) {
    return gpuferry_group_join(space(), name, rank, size, options, &group);
  };
  REFUSED(try_join("solver", 1, 3), EXISTS, "rank 1", "taken", std::to_string(first.pid()));
  REFUSED(try_join("solver", 0, 2), MISMATCH, "3 ranks", "not 2");
  REFUSED(try_join("solver", 3, 3), INVALID_ARGUMENT, "no rank 3");
  REFUSED(try_join("solver", -1, 3), INVALID_ARGUMENT, "negative");
  REFUSED(try_join("solver", 0, 0), INVALID_ARGUMENT, "size");
  REFUSED(try_join("solver", 0, 257), LIMIT, "256");
  REFUSED(try_join("", 0, 1), INVALID_ARGUMENT, "empty");
  REFUSED(try_join("solver", 0, 3, Options()), TIMEOUT, "rank 2 of group \"solver\"");
  REFUSED(try_join("solver", 0, 3, Options().timeout(Milliseconds(20)).flags(GPUFERRY_RANKS_FROM_1)), TIMEOUT,
          "rank 3 of");
  CHECK(group == nullptr);

  // Neither those, nor a rank that died while it waited, keeps a seat.
  first.kill();
  EVENTUALLY(!mentions(listing(), "solver"));
  Team team;
  team.add(GPUFERRY_HOST);
  team.add(GPUFERRY_HOST);
  team.form("solver");
  team.run(sum, tiny);
}

PROMISE(a_second_run_under_one_name_sees_nothing_of_the_first, "host sim gpu") {
  Team first(2);
  first[0].call(send, tiny, 1, 0);
  Team second(2);
  second[1].call(+[] {
    REFUSED(gpuferry_group_receive(self.group, 0, 0, Array(tiny, self.device), Options(), nullptr, nullptr),
            TIMEOUT, "group");
  });
  second.run(sum, tiny);
  first[1].call(receive, tiny, 0, 0);
}

PROMISE(the_listing_shows_who_waits_for_whom, "host") {
  Team team(4);
  team[3].call(leave);
  team[0].start(receive, tiny, 2, 0);
  team[1].start(+[] { REFUSED(gpuferry_group_barrier(self.group, usual()), PEER_LOST, "group"); });
  team[1].finish();
  const auto line = [&](int rank, const std::string &state) {
    return std::to_string(team[rank].pid()) + ") " + state;
  };
  EVENTUALLY(mentions(listing(), line(0, "in receive, waiting for 2")));
  const std::string text = listing();
  for (const std::string &expected :
       {line(1, "stopped"), line(2, "working"), std::string("team 3 of 4 - gone")})
    CHECK_MESSAGE(mentions(text, expected), text);
  CHECK(
      mentions(run_program(gpuferry_command({"ls", "--groups", "--json"})).output, "\"call\": \"receive\""));
  team[2].call(send, tiny, 0, 0);
  team[0].finish<int32_t>();
  team.run(leave);
  CHECK_FALSE(mentions(listing(), "team|held"));
}

PROMISE(a_warm_round_makes_no_request, "host sim gpu") {
  const auto rounds = +[](int count) {
    for (int round = 0; round < count; ++round) {
      sum(tiny.seeded(round));
      sum(middling.seeded(round));
      send(middling.seeded(round), (self.rank + 1) % self.size, 0);
      receive(middling.seeded(round), GPUFERRY_ANY_RANK, 0);
      barrier();
    }
  };
  Team team(3);
  team.run(rounds, 6);
  freeze_process(the_keeper());
  team.run(rounds, 10);
  thaw_process(the_keeper());
}

PROMISE(ranks_on_one_gpu_fold_once_a_round_and_map_nothing_after_the_first, "sim") {
  const auto rounds = +[](int count) {
    static const Array &array = lasting_array(middling, 0).filled();
    for (int round = 0; round < count; ++round)
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_MAX, array, array,
                                     usual().flags(GPUFERRY_RETURN_EARLY), nullptr));
  };
  Team team(4);
  team.run(rounds, 1);
  const Words names = {"cuLaunchKernel", "cuMemcpyAsync", "cuCtxWaitEvent",
                       "cuMemCreate",    "cuMemMap",      "cuModuleLoadData"};
  std::map<std::string, size_t> before;
  for (const std::string &name : names)
    before[name] = count_calls(0, name);
  team.run(rounds, 10);
  const std::map<std::string, size_t> expected = {
      {"cuLaunchKernel", 10}, {"cuMemcpyAsync", 80}, {"cuCtxWaitEvent", 40}};
  for (const std::string &name : names)
    CHECK_MESSAGE(count_calls(0, name) - before[name] == (expected.count(name) != 0 ? expected.at(name) : 0),
                  name);
}

PROMISE(later_work_sees_the_result_of_a_call_that_returned_early, "sim gpu") {
  Team(3).run(+[] {
    const OnDevice on(0);
    cu::Stream own = nullptr, other = nullptr;
    cu::driver().cuStreamCreate(&own, cu::stream_non_blocking);
    cu::driver().cuStreamCreate(&other, cu::stream_non_blocking);
    const Array source(middling, 0), target(middling, 0), copy(middling, 0);
    for (int round = 0; round < 9; ++round) {
      const Spec like = middling.seeded(round);
      upload(source.view(), of_rank(like, self.rank));
      const bool names_stream = round % 3 != 0;
      const Options options = usual().flags(GPUFERRY_RETURN_EARLY).stream(names_stream ? own : nullptr);
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, source, target, options, nullptr));
      cu::Stream reader = round % 3 == 1 ? own : other;
      if (round % 3 == 2)
        MUST(gpuferry_group_finish(self.group, Options().stream(other)));
      cu::driver().cuMemcpyAsync(cu::address(copy.data()), cu::address(target.data()), middling.size_bytes(),
                                 reader);
      cu::driver().cuStreamSynchronize(reader);
      SAME(copy.values(), plain_fold(GPUFERRY_SUM, 0, of_all_ranks(like)));
    }

    // The simulated driver runs no copy until it must, by when a later round could have overwritten its
    // source.
    MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_MIN, source, target,
                                   usual().flags(GPUFERRY_RETURN_EARLY).stream(own), nullptr));
    for (int round = 0; round < 3; ++round)
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_MAX, source, copy,
                                     usual().flags(GPUFERRY_RETURN_EARLY).stream(other), nullptr));
    leave();
    SAME(target.values(), plain_fold(GPUFERRY_MIN, 0, of_all_ranks(middling.seeded(8))));
    SAME(copy.values(), plain_fold(GPUFERRY_MAX, 0, of_all_ranks(middling.seeded(8))));
  });
}

PROMISE(a_collective_follows_the_callers_work, "sim gpu") {
  Team(2).run(+[] {
    const Array fresh(of_rank(middling, self.rank), 0), source(middling, 0), target(middling, 0);
    fresh.filled();
    for (const bool names_stream : {false, true}) {
      poison(source.view());
      const LateCopy late(source.view(), fresh.view());
      const Options options = usual().stream(names_stream ? late.stream() : nullptr);
      MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, source, target, options, nullptr));
      SAME(target.values(), plain_fold(GPUFERRY_SUM, 0, of_all_ranks(middling)));
    }
  });
}

PROMISE(a_paused_collective_keeps_its_place, "host sim gpu") {
  Team team(2);
  const auto paused_sum = +[](Spec like) {
    Wait wait;
    const Array array(of_rank(like, self.rank), self.device);
    array.filled();
    MUST(wait.outlast([&](const Options &options) {
      if (self.rank == 0 && wait.pauses == 3)
        put(tiny, {}, "paused");
      return gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, array, array, options, nullptr);
    }));
    SAME(array.values(), plain_fold(GPUFERRY_SUM, 0, of_all_ranks(like)));
  };
  for (const Spec &like : {tiny, in_pieces}) {
    team[0].start(paused_sum, like);
    EVENTUALLY(mentions(listing(), "in all_reduce, waiting for 1"));
    SAME(get("paused", {}, releasing.timeout(patience)), tiny);
    team[1].call(paused_sum, like);
    team[0].finish();
  }
}

// Gives how many of its results were right.
int be_one_of_256(int rank) {
  constexpr int size = 256;
  gpuferry_group *group = nullptr;
  const Options options = usual();
  int right_count = 0;
  gpuferry_group_join(space(), "wide", rank, size, options, &group);
  std::vector<int32_t> values(300, rank), numbers(size);
  const gpuferry_array array = Spec{GPUFERRY_I32, {300}}.at(values.data(), GPUFERRY_HOST);
  gpuferry_group_all_reduce(group, GPUFERRY_SUM, &array, &array, options, nullptr);
  right_count += static_cast<int>(values.back() == size * (size - 1) / 2);

  std::vector<gpuferry_array> parts;
  for (int32_t &number : numbers) {
    number = static_cast<int32_t>(parts.size());
    parts.push_back(Spec{GPUFERRY_I32, {}}.at(&number, GPUFERRY_HOST));
  }
  const gpuferry_array target = Spec{GPUFERRY_I32, {}}.at(values.data(), GPUFERRY_HOST);
  gpuferry_group_scatter(group, size - 1, parts.data(), size, &target, options, nullptr);
  gpuferry_group_close(group);
  return right_count + static_cast<int>(values[0] == rank);
}

// Under Wine, each of the 65,536 pairs of ranks costs several requests to its one server.
PROMISE(a_group_can_have_256_ranks, "host slow linux") {
  std::array<Worker, 16> workers;
  for (int first = 0; first < 256; first += 16) {
    workers[first / 16].start(
        +[](int start) {
          space();
          std::vector<std::future<int>> ranks;
          for (int rank = start; rank < start + 16; ++rank)
            ranks.push_back(std::async(std::launch::async, be_one_of_256, rank));
          for (std::future<int> &rank : ranks)
            CHECK(rank.get() == 2);
        },
        first);
  }
  for (Worker &worker : workers)
    worker.finish();
}

#ifndef _WIN32
PROMISE(a_forked_child_cannot_use_or_end_its_parents_rank, "host linux") {
  Team team(2);
  team[0].call(+[] {
    CHECK(wait_for_child(fork_child([] {
            const gpuferry_status status = gpuferry_group_barrier(self.group, nullptr);
            leave();
            return static_cast<int>(status);
          })) == GPUFERRY_FORKED);
  });
  team.run(sum, tiny);
}
#endif

} // namespace grouped
