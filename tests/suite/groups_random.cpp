// Random calls with random delays on more ranks than processors, and kills at any point of them.
#include "support/group.hpp"

#include <random>
#include <thread>

namespace grouped {

// Every rank draws the same call from `seed`. It gives the call's status, and checks the result if that is
// OK.
gpuferry_status random_call(uint64_t seed, bool may_send) {
  std::mt19937_64 common(seed), own(seed * 256 + self.rank);
  const auto below = [&](uint64_t bound) { return static_cast<int>(common() % bound); };
  const int kind = below(may_send ? 10 : 8), root = below(self.size), scale = below(400);
  const int64_t count = scale == 0 ? 1100000 + below(9999) : scale < 40 ? below(40000) : below(300);
  const Spec like{below(2) != 0 ? GPUFERRY_F32 : GPUFERRY_I32, {count}, seed};
  const auto into = static_cast<Into>(below(3));
  const Options options = usual().flags(own() % 2 != 0 ? GPUFERRY_RETURN_EARLY : 0);
  if (own() % 8 == 0)
    std::this_thread::sleep_for(std::chrono::microseconds(own() % 400));
  INFO("seed ", seed, " of kind ", kind);
  if (kind < 3)
    return try_all_reduce(like, all_ops[below(5)], into, options);

  const Array source(of_rank(like, self.rank), self.device), target(like, self.device);
  const auto unless_failed = [&](gpuferry_status status, const std::function<void()> &check) {
    if (status == GPUFERRY_OK) {
      check();
      MUST(gpuferry_group_finish(self.group, nullptr));
    }
    return status;
  };
  Delivery delivery;
  source.filled();
  switch (kind) {
  case 3:
    return unless_failed(
        gpuferry_group_reduce(self.group, GPUFERRY_SUM, root, source, target, options, nullptr), [&] {
          if (self.rank == root)
            SAME(target.values(), plain_fold(GPUFERRY_SUM, 0, of_all_ranks(like)));
        });
  case 4:
    return unless_failed(gpuferry_group_broadcast(self.group, root, source, target, options, nullptr),
                         [&] { SAME(target.values(), of_rank(like, root)); });
  case 5:
    return unless_failed(gpuferry_group_all_gather(self.group, 0, source, nullptr, options, delivery.out()),
                         [&] { SAME(delivery.values(), plain_concat(0, of_all_ranks(like))); });
  case 6: {
    const std::vector<gpuferry_array> parts(self.size, source.view());
    return unless_failed(
        gpuferry_group_scatter(self.group, root, parts.data(), parts.size(), target, options, nullptr),
        [&] { SAME(target.values(), of_rank(like, root)); });
  }
  case 7:
    return gpuferry_group_barrier(self.group, options);
  case 8: {
    const int to = (self.rank + root) % self.size, from = (self.rank + self.size - root) % self.size;
    return unless_failed(
        gpuferry_group_exchange(self.group, source, to, from, 0, target, options, nullptr, nullptr),
        [&] { SAME(target.values(), of_rank(like, from)); });
  }
  default:
    MUST(gpuferry_group_send(self.group, source, root, static_cast<int64_t>(seed), options));
    for (int index = 0; index < self.size && self.rank == root; ++index) {
      int32_t sender = -1;
      MUST(gpuferry_group_receive(self.group, GPUFERRY_ANY_RANK, static_cast<int64_t>(seed), target, options,
                                  &sender, nullptr));
      SAME(target.values(), of_rank(like, sender));
    }
    return GPUFERRY_OK;
  }
}

// On a GPU the last is a rank without one, if `is_mixed`.
std::vector<int32_t> crowd(int size, bool is_mixed) {
  std::vector<int32_t> devices(size, place());
  devices.back() = is_mixed ? GPUFERRY_HOST : place();
  return devices;
}

void make_random_calls(uint64_t count) {
  const int size =
      backend() == Backend::gpu ? 4 : std::min(static_cast<int>(std::thread::hardware_concurrency()) + 3, 24);
  for (const bool is_mixed : {false, true}) {
    Team team(crowd(size, is_mixed));
    // In batches, each of which ends within a worker's patience.
    for (uint64_t done = 0; done < count / 2; done += 50) {
      team.run(
          +[](uint64_t first) {
            for (uint64_t seed = first; seed < first + 50; ++seed)
              MUST(random_call(seed, true));
          },
          1 + done + (is_mixed ? count : 0));
    }
  }
}

PROMISE(random_calls_with_random_delays_are_never_wrong, "host sim gpu") {
#ifdef _WIN32
  make_random_calls(100); // the simulated driver is many times slower under Wine
#else
  make_random_calls(400);
#endif
}

PROMISE(a_hundred_thousand_random_calls_are_never_wrong, "host sim long") { make_random_calls(100000); }

void kill_at_random(int team_count) {
  std::mt19937 random(1);
  uint64_t seed = 1;
  for (int number = 0; number < team_count; ++number) {
    Team team(crowd(5, number % 2 != 0));
    while (team.size() > 2) {
      team.start(
          +[](uint64_t first) {
            gpuferry_status status = GPUFERRY_OK;
            while ((status = random_call(first, false)) == GPUFERRY_OK)
              ++first;
            REFUSED(status, PEER_LOST, "has died");
            return first;
          },
          seed);
      std::this_thread::sleep_for(std::chrono::microseconds(random() % 60000));
      team.kill(static_cast<int>(random() % team.size()));
      seed = team[0].finish<uint64_t>();
      for (int rank = 1; rank < team.size(); ++rank)
        REQUIRE(team[rank].finish<uint64_t>() == seed);
      team.run(shrink);
    }
    team.run(sum, middling);
  }
}

PROMISE(the_survivors_of_a_kill_all_fail_at_one_call_and_resume_there, "host sim gpu") { kill_at_random(2); }

PROMISE(the_survivors_of_a_thousand_kills_resume_together, "host sim long") { kill_at_random(334); }

} // namespace grouped
