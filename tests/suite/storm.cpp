// The kill storm. Sixteen workers use a space at random while they, the stagers and the keeper are killed.
// GPUFERRY_STORM_SEED chooses the victims and each worker's calls. The scheduler chooses the rest.
#include "support/storm.hpp"
#include "support/suite.hpp"

#include <iostream>
#include <memory>
#include <random>
#include <thread>

namespace {

enum Victim : uint8_t { gpu_worker, host_worker, stager, keeper };
using Toll = std::array<size_t, 4>; // kills, by Victim

constexpr std::array<const char *, action_count> action_names = {
    "export", "replace",    "publish", "lend",    "read", "read a name", "import",
    "reduce", "accumulate", "collect", "release", "put",  "take"};

class Storm {
public:
  // The first `gpu_workers` seats take turns at `gpu_count` GPUs.
  Storm(size_t gpu_workers, int32_t gpu_count)
      : gpu_workers_(gpu_workers), gpu_count_(gpu_count), random_(storm_seed()), baseline_(gpu_count) {
    for (size_t seat = 0; seat < storm_worker_count; ++seat)
      start(seat);
  }

  void rage(const Toll &toll) {
    std::vector<Victim> plan;
    for (const Victim victim : {gpu_worker, host_worker, stager, keeper})
      plan.insert(plan.end(), toll[victim], victim);
    std::shuffle(plan.begin(), plan.end(), random_);
    for (size_t done = 0; done < plan.size(); ++done) {
      const Victim victim = plan[done];
      const size_t seat = victim <= host_worker ? choose_seat(victim) : 0;
      std::this_thread::sleep_for(std::chrono::microseconds(random_() % 2000));
      if (victim <= host_worker)
        kill_worker(seat);
      else if (victim == stager)
        kill_one_of(stagers, ledger().stager_kills);
      else
        kill_one_of(keepers, ledger().keeper_kills);
      if (done % 1000 == 999)
        std::cout << done + 1 << " kills after " << seconds() << " s" << std::endl;
    }
  }

  // Ends the work, and checks that everything goes back: first from processes that live on, then from all.
  void subside() {
    for (size_t seat = 0; seat < storm_worker_count; ++seat) {
      want_another_step(seat);
      await_progress(seat);
    }
    report();
    space();
    ledger().is_over = true;
    for (const auto &worker : workers_)
      worker->finish();
    workers_[0]->call(audit_storm_queue);
    for (const std::string &ticket : listed_tickets())
      release(ticket);
    for (const auto &worker : workers_)
      worker->start(settle_after_storm);
    for (const auto &worker : workers_)
      worker->finish();

    baseline_.await_return([&] {
      for (auto &worker : workers_)
        worker.reset();
    });
    std::cout << "all was given back after " << seconds() << " s" << std::endl;
  }

private:
  void start(size_t seat) {
    const int32_t device = seat < gpu_workers_ ? static_cast<int32_t>(seat % gpu_count_) : GPUFERRY_HOST;
    wanted_steps_[seat] = ledger().seats[seat].steps + action_count;
    workers_[seat] = std::make_unique<Worker>();
    workers_[seat]->start(work_in_storm, seat, device, random_());
  }

  // A worker that failed has printed why.
  void check_alive(size_t seat) {
    if (workers_[seat]->finishes_within(Milliseconds(0)))
      workers_[seat]->finish();
  }

  void want_another_step(size_t seat) {
    wanted_steps_[seat] = std::max<uint64_t>(wanted_steps_[seat], ledger().seats[seat].steps + 1);
  }

  // So that a kill hides no hang, and each worker gets something done.
  void await_progress(size_t seat) {
    const Ledger::Seat &state = ledger().seats[seat];
    const auto deadline = std::chrono::steady_clock::now() + 2 * patience;
    while (state.steps < wanted_steps_[seat]) {
      check_alive(seat);
      if (std::chrono::steady_clock::now() > deadline)
        FAIL("worker " << seat << " hangs in " << std::string(action_names[state.action]));
      pause_for(Milliseconds(1));
    }
  }

  // Mostly the seats take turns, so that the victim has been at work. The rest may be only starting.
  size_t choose_seat(Victim kind) {
    const size_t first = kind == gpu_worker ? 0 : gpu_workers_,
                 count = kind == gpu_worker ? gpu_workers_ : storm_worker_count - gpu_workers_;
    if (random_() % 8 == 0)
      return first + random_() % count;
    const size_t seat = first + turns_[kind]++ % count;
    want_another_step(first + turns_[kind] % count); // the next victim
    await_progress(seat);
    return seat;
  }

  void kill_worker(size_t seat) {
    check_alive(seat);
    Kills &own = ledger().seats[seat].kills, &all = ledger().worker_kills;
    ++own.begun, ++all.begun;
    workers_[seat]->kill();
    ++own.done, ++all.done;
    start(seat);
  }

  void kill_one_of(std::vector<Pid> (*find)(), Kills &kills) {
    std::vector<Pid> found;
    const uint64_t choice = random_();
    EVENTUALLY(!(found = find()).empty());
    ++kills.begun;
    kill_process(found[choice % found.size()]);
    ++kills.done;
  }

  int64_t seconds() const {
    return std::chrono::round<std::chrono::seconds>(std::chrono::steady_clock::now() - start_).count();
  }

  // A storm that did nothing would prove nothing.
  void report() const {
    const Ledger &book = ledger();
    std::cout << "killed " << book.worker_kills.done << " workers, " << book.stager_kills.done
              << " stagers and " << book.keeper_kills.done << " keepers in " << seconds() << " s\nchecked:";
    for (size_t action = 0; action < action_count; ++action)
      std::cout << " " << action_names[action] << " " << book.successes[action] << ",";
    std::cout << " by routes " << book.routes << "\nstatuses:";
    for (size_t status = 0; status < book.statuses.size(); ++status)
      if (book.statuses[status] > 0)
        std::cout << " " << gpuferry_status_name(static_cast<int32_t>(status)) << " "
                  << book.statuses[status];
    std::cout << std::endl;
    for (size_t action = 0; action < action_count; ++action)
      CHECK_MESSAGE((book.successes[action] > 0 || (action == lending && backend() != Backend::sim)),
                    std::string(action_names[action]));
    CHECK(book.routes == (by_host | (gpu_count_ > 0 ? mapped | staged : 0) | (gpu_count_ > 1 ? peer : 0)));
  }

  size_t gpu_workers_;
  int32_t gpu_count_;
  std::mt19937_64 random_;
  MachinesBaseline baseline_;
  std::array<size_t, 2> turns_{};
  std::array<std::unique_ptr<Worker>, storm_worker_count> workers_;
  std::array<uint64_t, storm_worker_count> wanted_steps_{};
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

void storm(size_t gpu_workers, int32_t gpu_count, const Toll &toll) {
  simulate({{"GPUS", "2"}, {"PEER", "all"}, {"LOG", "0"}});
  Storm storm(gpu_workers, gpu_count);
  storm.rage(toll);
  storm.subside();
}

} // namespace

PROMISE(kill_storm_gives_right_values_or_explained_errors_and_leaks_nothing, "host sim slow") {
  if (backend() == Backend::host)
    storm(0, 0, {0, 57, 0, 3});
  else
    storm(12, 2, {28, 8, 2, 2});
}

PROMISE(storm_of_ten_thousand_kills, "sim long") { storm(12, 2, {7800, 1400, 500, 300}); }

// The workers that have no context read through a stager.
PROMISE(storm_of_two_hundred_kills, "gpu long alone") { storm(8, 1, {80, 100, 10, 10}); }
