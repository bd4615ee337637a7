// The kill storm of groups. Ranks join, exchange, fold and shrink by themselves while they are killed, also
// in twos, in a join and in a shrink. The survivors of one group go on into the next, so a leak would add up.
#include "support/group.hpp"
#include "support/storm_base.hpp"

#include <atomic>
#include <iostream>
#include <random>
#include <thread>

namespace grouped::storm {
namespace {

constexpr int seat_count = 5, survivor_count = 2;

struct Logbook {
  std::atomic<int> alive_count; // lowered before a kill
  std::atomic<int64_t> last_death_ms;
  std::atomic<int> working_size; // of the group that last finished a step
  std::atomic<uint64_t> joins_begun, shrinks_begun, successes, failures, late_failures, routes;
  std::atomic<int64_t> slowest_failure_ms;
  std::array<std::atomic<uint64_t>, 8> outcomes; // of the last few steps
};

Logbook &logbook() {
  static Logbook &book = shared_in<Logbook>("logbook");
  return book;
}

int64_t clock_ms() {
  return std::chrono::duration_cast<Milliseconds>(std::chrono::steady_clock::now().time_since_epoch())
      .count();
}

// A rank's side.

std::optional<WorkersBaseline> own_baseline;

// A failure must be a loss, with a dead rank in the group to explain it.
bool succeeds(const std::function<gpuferry_status()> &call) {
  const int64_t start_ms = clock_ms();
  const gpuferry_status status = call();
  Logbook &book = logbook();
  if (status == GPUFERRY_OK) {
    book.routes |= gpuferry_last_routes();
    return true;
  }
  const int64_t delay_ms = clock_ms() - std::max<int64_t>(start_ms, book.last_death_ms);
  REFUSED(status, PEER_LOST, "rank");
  REQUIRE(self.size > book.alive_count);
  ++book.failures;
  book.late_failures += delay_ms > 1000 ? 1 : 0;
  book.slowest_failure_ms = std::max<int64_t>(book.slowest_failure_ms, delay_ms);
  return false;
}

// Perhaps an exchange around the ring, and then a collective. Every rank draws the same from `number`.
bool take_step(uint64_t number) {
  std::mt19937_64 common(number);
  const uint64_t first_seed = common(), scale = common() % 16, placing = common() % 6, kind = common() % 4;
  const uint64_t length = scale == 0 ? 600000 : scale < 8 ? 5000 + common() % 30000 : 1 + common() % 500;
  const bool is_on_host = placing == 0 || (placing == 1 && self.rank % 2 == 0);
  const int32_t device = is_on_host ? GPUFERRY_HOST : self.device;
  const Options options = usual()
                              .routes(placing == 2 && device != GPUFERRY_HOST ? staged : 0)
                              .flags(common() % 2 != 0 ? GPUFERRY_RETURN_EARLY : 0);
  const Array source(spec_for(length), device), target(spec_for(length), device);
  write_values(source.view(), first_seed + self.rank);

  if (common() % 2 != 0) {
    const int to = (self.rank + 1) % self.size, from = (self.rank + self.size - 1) % self.size;
    if (!succeeds([&] {
          return gpuferry_group_exchange(self.group, source, to, from, 0, target, options, nullptr, nullptr);
        }))
      return false;
    REQUIRE(seed_in(target.view()) == first_seed + from);
  }

  const auto size = static_cast<uint64_t>(self.size), root = common() % size;
  const Array &result = kind == 1 ? source : target;
  write_values(target.view(), 7);
  if (!succeeds([&] {
        return kind == 0
                   ? gpuferry_group_broadcast(self.group, static_cast<int32_t>(root), source, result, options,
                                              nullptr)
                   : gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, source, result, options, nullptr);
      })) {
    if (!mentions(gpuferry_last_error(), "unspecified"))
      REQUIRE(seed_in(result.view()) == (kind == 1 ? first_seed + self.rank : 7));
    return false;
  }
  REQUIRE(seed_in(result.view()) ==
          (kind == 0 ? first_seed + root : size * first_seed + size * (size - 1) / 2));
  MUST(gpuferry_group_finish(self.group, nullptr));
  return true;
}

// Every rank, one that is killed later too, must see the same of a step.
void compare_with_others(uint64_t number, bool has_succeeded) {
  const uint64_t own = number << 16 | static_cast<uint64_t>(self.size) << 1 | (has_succeeded ? 1 : 0);
  const uint64_t others = logbook().outcomes[number % logbook().outcomes.size()].exchange(own);
  if (others >> 16 == own >> 16)
    REQUIRE_MESSAGE(others == own, "ranks disagree on step " << number);
}

void ride_out(int seat, int32_t device, uint64_t number) {
  if (!own_baseline)
    own_baseline.emplace(device);
  ++logbook().joins_begun;
  join("storm", seat, seat_count, device);
  for (int last_steps = 3; last_steps > 0; ++number) {
    INFO("step ", number, " on rank ", self.rank, " of ", self.size);
    const bool has_succeeded = take_step(number);
    compare_with_others(number, has_succeeded);
    if (has_succeeded) {
      ++logbook().successes;
      logbook().working_size = self.size;
      last_steps -= self.size == survivor_count ? 1 : 0;
    } else {
      ++logbook().shrinks_begun;
      shrink();
    }
  }
  leave();
}

void settle() {
  close_space();
  own_baseline->await_return();
}

// The killer's side.

class GroupStorm {
public:
  explicit GroupStorm(int32_t gpu_count)
      : gpu_count_(gpu_count), random_(storm_seed()), baseline_(gpu_count) {
    space();
  }

  // From a full group down to its survivors.
  void wear_group_down() {
    Logbook &book = logbook();
    first_step_ = random_() >> 20;
    book.alive_count = seat_count;
    book.working_size = 0;
    // The group can't form without its last rank, so this victim's seat can be taken again.
    const uint64_t joins = book.joins_begun;
    for (int seat = 0; seat < seat_count - 1; ++seat)
      start(seat);
    await([&] { return book.joins_begun == joins + seat_count - 1; });
    const int joiner = static_cast<int>(random_() % (seat_count - 1));
    kill(joiner);
    start(joiner);
    start(seat_count - 1);
    await([&] { return book.working_size == seat_count; });

    for (uint64_t shrinks = book.shrinks_begun; book.alive_count > survivor_count;) {
      const uint64_t when = book.alive_count == seat_count ? 0 : random_() % 4;
      if (when < 2) { // at work
        await([&] { return book.working_size == book.alive_count; });
        std::this_thread::sleep_for(std::chrono::microseconds(random_() % 30000));
      } else if (when == 2) { // while they shrink, and otherwise at once
        await([&] { return book.shrinks_begun > shrinks || book.working_size == book.alive_count; });
      }
      int seat = 0;
      do
        seat = static_cast<int>(random_() % seat_count);
      while (!workers_[seat]);
      shrinks = book.shrinks_begun;
      --book.alive_count;
      kill(seat);
    }
    for (const auto &worker : workers_)
      if (worker)
        worker->finish();
  }

  // On a busy machine a rank may get no processor for a second, so a share of the reports may be late.
  void subside(double late_share) {
    const Logbook &book = logbook();
    std::cout << "killed " << kill_count_ << " ranks. " << book.successes << " steps were right, by routes "
              << book.routes << ", and " << book.failures << " failed, " << book.late_failures
              << " of them after over a second. The slowest took " << book.slowest_failure_ms << " ms"
              << std::endl;
    CHECK(book.failures > 0);
    CHECK(static_cast<double>(book.late_failures) <= late_share * static_cast<double>(book.failures));
    CHECK((book.routes & direct_route()) != 0);
    for (const auto &worker : workers_)
      if (worker)
        worker->call(settle);
    CHECK_FALSE(mentions(listing(), "storm"));
    baseline_.await_return([&] { workers_ = {}; });
  }

private:
  void start(int seat) {
    if (!workers_[seat])
      workers_[seat] = std::make_unique<Worker>();
    workers_[seat]->start(ride_out, seat, gpu_count_ > 0 ? seat % gpu_count_ : GPUFERRY_HOST, first_step_);
  }

  // A worker that failed has printed why.
  void check_workers() {
    for (const auto &worker : workers_)
      if (worker && worker->finishes_within(Milliseconds(0)))
        worker->finish();
  }

  // So that a kill hides no hang.
  void await(const std::function<bool()> &condition) {
    for (const int64_t deadline_ms = clock_ms() + 2 * patience.count(); !condition();) {
      check_workers();
      REQUIRE_MESSAGE(clock_ms() < deadline_ms, "the group hangs");
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    }
  }

  void kill(int seat) {
    check_workers();
    logbook().last_death_ms = clock_ms();
    workers_[seat]->kill();
    workers_[seat].reset();
    ++kill_count_;
  }

  int32_t gpu_count_;
  std::mt19937_64 random_;
  MachinesBaseline baseline_;
  std::array<std::unique_ptr<Worker>, seat_count> workers_;
  uint64_t first_step_ = 0, kill_count_ = 0;
};

// Each group loses four ranks, one of them in the join.
void rage(int group_count, double late_share) {
  simulate({{"GPUS", "2"}, {"PEER", "all"}, {"LOG", "0"}});
  GroupStorm storm(backend() == Backend::host ? 0 : backend() == Backend::sim ? 2 : 1);
  for (int number = 0; number < group_count; ++number)
    storm.wear_group_down();
  storm.subside(late_share);
}

} // namespace

PROMISE(a_storm_of_kills_never_splits_or_hangs_a_group_and_leaks_nothing, "host sim gpu alone") {
  rage(4, 0.25);
}

PROMISE(a_group_storm_of_four_thousand_kills, "host sim long") { rage(1000, 0.01); }

PROMISE(a_group_storm_of_two_hundred_kills, "gpu long alone") { rage(50, 0.01); }

} // namespace grouped::storm
