// Processes that all run the same code, as the ranks of a group do, and what they note of each round.
#pragma once

#include "counter.hpp"
#include "ferry.hpp"
#include "team.hpp"
#include "values.hpp"

#include <map>

namespace bench::groups {

constexpr unsigned most_rounds = 256; // of one run

// When one rank got to each point of a round. Only a floor knows the middle two.
struct Stamps {
  double started_us, launched_us, staged_us, woken_us, returned_us;
};

// What the ranks share. It starts as zeros.
struct Board {
  Counter met;
  Counter arrived, folded;                  // for a floor
  alignas(128) std::atomic<unsigned> ready; // for `line_up`
  alignas(128) std::atomic<unsigned> tickets;
  std::atomic<long> sleeps;
  Stamps stamps[worker_count][most_rounds];
};

// The samples of one way, a run's figure each.
using Figures = std::map<std::string, Samples>;

struct CloseGroup {
  void operator()(gpuferry_group *group) const { gpuferry_group_close(group); }
};
using Group = std::unique_ptr<gpuferry_group, CloseGroup>;

// One of `worker_count` processes.
class Rank {
public:
  Rank(const Settings &chosen, Board &shared, unsigned number)
      : settings(chosen), board(shared), index(number), space(open_space(chosen)) {}

  // Sleeps until all ranks have come.
  void meet();
  // The same, but it spins, so that all go on at once.
  void line_up();

  // A group of the first `count` ranks. The others get none.
  Group join(const std::string &name, unsigned count) const;
  // With a timeout that reports a stuck rank before the part's own deadline.
  gpuferry_options call_options(uint32_t flags = 0, uint32_t routes = 0) const;

  // The earliest and the latest of the first `count` ranks to get to a point.
  double first(unsigned count, unsigned round, double Stamps::*point) const;
  double last(unsigned count, unsigned round, double Stamps::*point) const;

  const Settings &settings;
  Board &board;
  const unsigned index;
  const Space space;

private:
  unsigned meeting_count_ = 0, line_up_count_ = 0;
};

// Runs `work` as one rank, and says whether it succeeded. A failure ends the others' meetings.
bool run_rank(const Settings &settings, Board &board, unsigned index,
              const std::function<void(Rank &)> &work);
// Runs it in `worker_count` children, so it must come before CUDA starts.
bool run_ranks(const Settings &settings, const std::function<void(Rank &)> &work);
// Forks `worker_count` children, and says whether all succeeded.
bool run_children(const std::function<bool(unsigned index)> &child);

// How often this thread has gone to sleep.
long sleep_count();
void require_route(uint32_t route);
double middle(Samples samples);
void print_figures(const char *way, unsigned rank_count, size_t size_bytes, const Figures &figures);

} // namespace bench::groups
