// Starts the ranks, and lets them meet.
#include "ranks.hpp"

#include <algorithm>
#include <csignal>
#include <new>
#include <thread>

#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>

namespace bench::groups {

void Rank::meet() {
  board.met.advance(worker_count);
  board.met.await(++meeting_count_ * worker_count, patience_ms);
}

void Rank::line_up() {
  static const bool has_own_core = processor_count() >= worker_count;
  const unsigned goal = ++line_up_count_ * worker_count;
  const double deadline_us = now_us() + 1e3 * patience_ms;
  for (++board.ready; board.ready < goal;) {
    board.met.await(0, 0); // throws if a rank has failed
    if (now_us() > deadline_us)
      throw std::runtime_error("another process is dead or stuck");
    if (!has_own_core)
      std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

Group Rank::join(const std::string &name, unsigned count) const {
  gpuferry_group *group = nullptr;
  const gpuferry_options patient = options();
  if (index < count)
    require(gpuferry_group_join(space.get(), name.c_str(), static_cast<int32_t>(index),
                                static_cast<int32_t>(count), &patient, &group));
  return Group(group);
}

gpuferry_options Rank::call_options(uint32_t flags, uint32_t routes) const {
  gpuferry_options chosen = options(flags, routes);
  chosen.timeout_ms = settings.rehearsal ? patience_ms : 10'000;
  return chosen;
}

double Rank::first(unsigned count, unsigned round, double Stamps::*point) const {
  double time_us = board.stamps[0][round].*point;
  for (unsigned k = 1; k < count; ++k)
    time_us = std::min(time_us, board.stamps[k][round].*point);
  return time_us;
}

double Rank::last(unsigned count, unsigned round, double Stamps::*point) const {
  double time_us = 0;
  for (unsigned k = 0; k < count; ++k)
    time_us = std::max(time_us, board.stamps[k][round].*point);
  return time_us;
}

bool run_rank(const Settings &settings, Board &board, unsigned index,
              const std::function<void(Rank &)> &work) {
  const bool succeeded = attempt("rank " + std::to_string(index), [&] {
    require_system(prctl(PR_SET_PDEATHSIG, SIGKILL) == 0, "prctl");
    Rank rank(settings, board, index);
    work(rank);
    rank.meet();
  });
  if (!succeeded)
    for (Counter *counter : {&board.met, &board.arrived, &board.folded})
      counter->abandon();
  return succeeded;
}

bool run_ranks(const Settings &settings, const std::function<void(Rank &)> &work) {
  Board &board = *new (map_shared(sizeof(Board))) Board{};
  return run_children([&](unsigned index) { return run_rank(settings, board, index, work); });
}

bool run_children(const std::function<bool(unsigned index)> &child) {
  std::vector<pid_t> pids;
  for (unsigned index = 0; index < worker_count; ++index) {
    pids.push_back(fork());
    require_system(pids.back() >= 0, "fork");
    if (pids.back() == 0)
      _exit(child(index) ? 0 : 1);
  }
  bool succeeded = true;
  for (const pid_t pid : pids) {
    int status = 1;
    waitpid(pid, &status, 0);
    if (WIFSIGNALED(status))
      std::fprintf(stderr, "a rank was ended by signal %d\n", WTERMSIG(status));
    succeeded &= status == 0;
  }
  return succeeded;
}

long sleep_count() {
  rusage usage{};
  require_system(getrusage(RUSAGE_THREAD, &usage) == 0, "getrusage");
  return usage.ru_nvcsw;
}

void require_route(uint32_t route) {
  if (const uint32_t taken = gpuferry_last_routes(); taken != route)
    throw std::runtime_error("the call took routes " + std::to_string(taken) + ", not " +
                             std::to_string(route));
}

double middle(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return (samples[(samples.size() - 1) / 2] + samples[samples.size() / 2]) / 2;
}

void print_figures(const char *way, unsigned rank_count, size_t size_bytes, const Figures &figures) {
  Record record(way);
  record.integer("ranks", rank_count).integer("size_bytes", size_bytes);
  for (const auto &[key, samples] : figures)
    record.samples(key.c_str(), samples);
  record.print();
}

} // namespace bench::groups
