// The pause storm. Eight workers pass values through names, a queue and totals while they are interrupted,
// and they, the stagers and the keeper are suspended and resumed. Each value must arrive whole, and exactly
// once. GPUFERRY_STORM_SEED chooses the events and each worker's calls. The scheduler chooses the rest.
#include "support/pause_storm.hpp"
#include "support/queues.hpp"

#include <iostream>
#include <random>
#include <thread>

namespace pauses {
namespace {

using Clock = std::chrono::steady_clock;
using Microseconds = std::chrono::microseconds;

enum Event : uint8_t { interrupt, worker_pause, stager_pause, keeper_pause, event_count };
constexpr std::array<const char *, event_count> event_names = {"interrupts", "pauses of workers",
                                                               "of stagers", "of the keeper"};

// Only after a second does a call give a silent process up, and only after two does it time out.
constexpr size_t events_per_long_pause = 200;
constexpr std::array<Event, 5> long_pauses = {keeper_pause, worker_pause, keeper_pause, stager_pause,
                                              keeper_pause};

class PauseStorm {
public:
  // The first `gpu_workers` seats take turns at `gpu_count` GPUs.
  PauseStorm(size_t gpu_workers, int32_t gpu_count)
      : gpu_workers_(gpu_workers), gpu_count_(gpu_count), random_(storm_seed()), baseline_(gpu_count) {
    ledger();
    for (size_t total = 0; total < total_count; ++total)
      new_total(GPUFERRY_SUM, {}, total_name(total).c_str());
    new_total(GPUFERRY_SUM, {}, id_total_name);
    new_queue(queue_capacity, {}, queue_name);
    keeper_ = the_keeper();
    for (size_t seat = 0; seat < worker_count; ++seat) {
      const int32_t device = seat < gpu_workers ? static_cast<int32_t>(seat % gpu_count) : GPUFERRY_HOST;
      workers_[seat] = std::make_unique<Worker>();
      workers_[seat]->start(take_seat, seat, device, random_());
    }
    for (const auto &worker : workers_)
      worker->finish();
    for (const auto &worker : workers_)
      worker->start(work);
    progress_.fill({0, Clock::now()});
  }

  // A storm that did nothing would prove nothing, so it goes on until every kind of call has had its turn.
  void rage(size_t count) {
    for (size_t done = 0; done < count; ++done) {
      if (done % events_per_long_pause == events_per_long_pause / 2)
        pause_for_long(done / events_per_long_pause);
      else
        strike();
      if (done % 1000 == 999)
        std::cout << done + 1 << " events after " << seconds() << " s" << std::endl;
    }
    for (const auto deadline = Clock::now() + 2 * patience; !untried().empty(); strike())
      REQUIRE_MESSAGE(Clock::now() < deadline, "it never came to this: ", untried());
    while (!frozen_.empty())
      let_work();
  }

  // Closing a space would end its holds and hide a leak. So all that can go back must do so before that.
  void subside() {
    ledger().is_over = true;
    for (const auto &worker : workers_) {
      REQUIRE_MESSAGE(worker->finishes_within(2 * patience), "a worker hangs");
      worker->finish();
    }
    workers_[0]->call(take_the_rest);
    audit();
    for (size_t total = 0; total < total_count; ++total)
      release(total_name(total));
    release(id_total_name);
    release(queue_name);
    REQUIRE(listed_tickets().empty());
    in_workers(close_buffers, worker_count);
    // An export that is held stays live. A GPU's pinned blocks go only when the space is closed.
    EVENTUALLY(has_only_empty_host_blocks(memory_in_space()));
    in_workers(leave_the_space, gpu_workers_);
    EVENTUALLY(!mentions(memory_in_space(), "place"));
    in_workers(leave_the_space, worker_count);
    in_workers(check_nothing_is_left, worker_count);
    REQUIRE(the_keeper() == keeper_);
    baseline_.await_return([&] { workers_ = {}; });
    std::cout << "all was given back after " << seconds() << " s" << std::endl;
  }

private:
  struct Progress {
    uint64_t steps;
    Clock::time_point since;
  };

  // One event. What can't be suspended just now makes way for an interrupt.
  void strike() {
    let_work();
    const auto event = static_cast<Event>(random_() % event_count);
    // Most pauses are as long as a few calls, and some as long as many timeouts.
    const Microseconds length(random_() % (random_() % 16 == 0 ? 60'000 : 5'000));
    if (event != interrupt && suspend(event, length))
      return;
    const size_t seat = random_() % worker_count;
    ++ledger().seats[seat].interrupts;
    interrupt_process(workers_[seat]->pid());
    ++events_[interrupt];
  }

  void pause_for_long(size_t turn) {
    while (!frozen_.empty())
      let_work();
    let_work();
    const Milliseconds length(turn % 3 == 2 ? 1200 : 2400);
    if (!suspend(long_pauses[turn % long_pauses.size()], length))
      suspend(keeper_pause, length);
  }

  bool suspend(Event event, Microseconds length) {
    const uint64_t choice = random_();
    std::vector<Pid> found{event == keeper_pause ? keeper_ : workers_[choice % worker_count]->pid()};
    if (event == stager_pause)
      found = gpu_count_ > 0 ? stagers() : std::vector<Pid>();
    if (found.empty() || frozen_.count(found[choice % found.size()]))
      return false;
    const Pid pid = found[choice % found.size()];
    if (!unless_ended(freeze_process, pid))
      return false;
    frozen_[pid] = Clock::now() + length;
    ++events_[event];
    return true;
  }

  // A stager may exit at any moment.
  static bool unless_ended(void (*action)(Pid), Pid pid) {
    try {
      action(pid);
      return true;
    } catch (const std::system_error &) {
      EVENTUALLY(!is_running(pid));
      return false;
    }
  }

  // So that events fall among calls, it lets the workers take a few steps, unless a pause has stopped them.
  void let_work() {
    const uint64_t wanted = check_progress() + 1 + random_() % (4 * worker_count);
    const auto deadline = Clock::now() + Milliseconds(50);
    do {
      std::this_thread::sleep_for(Microseconds(200));
      for (auto entry = frozen_.begin(); entry != frozen_.end();)
        if (entry->second <= Clock::now()) {
          unless_ended(thaw_process, entry->first);
          entry = frozen_.erase(entry);
        } else {
          ++entry;
        }
    } while (check_progress() < wanted && Clock::now() < deadline);
  }

  // Gives the steps of all workers. One that failed has printed why.
  uint64_t check_progress() {
    uint64_t steps = 0;
    for (size_t seat = 0; seat < worker_count; ++seat) {
      const Ledger::Seat &state = ledger().seats[seat];
      Progress &progress = progress_[seat];
      if (state.steps != progress.steps)
        progress = {state.steps, Clock::now()};
      else if (Clock::now() > progress.since + moment && workers_[seat]->finishes_within(Milliseconds(0)))
        workers_[seat]->finish();
      else if (Clock::now() > progress.since + 2 * patience)
        FAIL("worker " << seat << " hangs in " << std::string(step_names[state.step]));
      steps += progress.steps;
    }
    return steps;
  }

  // Empty once there is nothing.
  std::string untried() const {
    const Ledger &book = ledger();
    for (size_t step = 0; step < step_count; ++step)
      if (book.successes[step] == 0 && (step != lending || (has_loans && backend() == Backend::sim)))
        return step_names[step];
    for (const Setback setback : {given_up, dropped, timed_out})
      if (book.setbacks[setback] == 0)
        return setback_names[setback];
    for (size_t event = 0; event < event_count; ++event)
      if (events_[event] == 0 && (event != stager_pause || gpu_count_ > 0))
        return event_names[event];
    const uint32_t routes = by_host | (gpu_count_ > 0 ? mapped | staged : 0) | (gpu_count_ > 1 ? peer : 0);
    return book.routes == routes ? "" : "every route";
  }

  // The workers have seen to it that nothing was wrong, or arrived twice.
  void audit() const {
    const Ledger &book = ledger();
    std::array<uint64_t, 2> arrived{}, in_doubt{}; // exports and additions
    uint64_t unseen = 0;
    for (uint64_t number = 1; number <= book.last_parcel; ++number) {
      const Parcel &parcel = book.parcels[number];
      const bool has_arrived = parcel.arrivals > 0 || parcel.has_maybe_arrived;
      const std::string kind = parcel.is_addition ? "addition " : "export ";
      if (parcel.fate == Fate::sent && !has_arrived && (parcel.is_addition || ++unseen > book.unseen_parcels))
        FAIL(kind << number << " was lost");
      if (parcel.fate == Fate::not_sent && has_arrived)
        FAIL(kind << number << " arrived, though its call failed or was given up");
      arrived[parcel.is_addition] += has_arrived;
      in_doubt[parcel.is_addition] += parcel.fate == Fate::maybe_sent || parcel.has_maybe_arrived;
    }
    std::cout << "in " << seconds() << " s:";
    print(event_names, events_);
    std::cout << "succeeded:";
    print(step_names, book.successes);
    std::cout << "came to nothing:";
    print(setback_names, book.setbacks);
    std::cout << "arrived once: " << arrived[0] << " exports and " << arrived[1] << " additions\n"
              << "left in doubt by their calls: " << in_doubt[0] + unseen << " and " << in_doubt[1]
              << std::endl;
  }

  template <class Names, class Counts> static void print(const Names &names, const Counts &numbers) {
    for (size_t index = 0; index < names.size(); ++index)
      std::cout << " " << names[index] << " " << numbers[index] << (index + 1 < names.size() ? "," : "\n");
  }

  static std::string memory_in_space() {
    const Outcome listing = run_program(gpuferry_command({"ls", "--memory", "--json"}));
    REQUIRE(listing.status == 0);
    std::string json = listing.output;
    json.erase(std::remove(json.begin(), json.end(), ' '), json.end());
    return json;
  }

  static bool has_only_empty_host_blocks(const std::string &json) {
    const size_t places = occurrences(json, "\"place\":");
    return occurrences(json, "\"place\":\"host\"") == places &&
           occurrences(json, "\"live_bytes\":0") == places;
  }

  void in_workers(void (*part)(), size_t count) const {
    for (size_t seat = 0; seat < count; ++seat)
      workers_[seat]->start(part);
    for (size_t seat = 0; seat < count; ++seat)
      workers_[seat]->finish();
  }

  int64_t seconds() const { return std::chrono::round<std::chrono::seconds>(Clock::now() - start_).count(); }

  size_t gpu_workers_;
  int32_t gpu_count_;
  std::mt19937_64 random_;
  MachinesBaseline baseline_;
  Pid keeper_ = 0;
  std::array<std::unique_ptr<Worker>, worker_count> workers_;
  std::array<Progress, worker_count> progress_{};
  std::map<Pid, Clock::time_point> frozen_; // until when
  std::array<uint64_t, event_count> events_{};
  Clock::time_point start_ = Clock::now();
};

// The workers that have no context read through a stager.
void pause_storm(size_t events) {
  simulate({{"GPUS", "2"}, {"PEER", "all"}, {"LOG", "0"}});
  const int32_t gpu_count = backend() == Backend::host ? 0 : backend() == Backend::sim ? 2 : 1;
  PauseStorm storm(gpu_count > 0 ? 5 : 0, gpu_count);
  storm.rage(events);
  storm.subside();
}

} // namespace
} // namespace pauses

PROMISE(pause_storm_delivers_every_value_once_and_leaks_nothing, "host sim gpu slow alone") {
  pauses::pause_storm(250);
}

PROMISE(storm_of_ten_thousand_interrupts_and_pauses, "host sim long") { pauses::pause_storm(10'000); }
