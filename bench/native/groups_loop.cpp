// The loop in which every worker gets the sum: each computes, and goes straight on to an all-reduce. No other
// process takes part. The ways take turns, a run each.
#include "block.hpp"
#include "gpu.hpp"
#include "ranks.hpp"

#include <algorithm>
#include <deque>

#include <sys/socket.h>

namespace bench::groups::looping {
namespace {

enum class Way {
  alone,      // ranks wait for their arithmetic and then for each other, and nothing is summed
  floor,      // bare driver calls
  all_reduce, // with GPUFERRY_RETURN_EARLY
  complete,   // without it
};
constexpr std::array ways = {Way::alone, Way::floor, Way::all_reduce, Way::complete};
constexpr const char *way_names[] = {"alone", "floor", "all_reduce", "complete"};

struct Case {
  unsigned rank_count;
  size_t size_bytes;
  unsigned timed_rounds;
};

// One rank has the GPU to itself, so its case shows what the calls cost without the turns.
std::vector<Case> loop_cases(bool rehearsal) {
  if (rehearsal)
    return {{worker_count, 4 * kib, 2}, {worker_count, 256 * kib, 1}, {1, 4 * kib, 2}};
  return {{worker_count, 4 * kib, 40},
          {worker_count, mib, 40},
          {worker_count, 16 * mib, 40},
          {worker_count, 256 * mib, 16},
          {1, 4 * kib, 100}};
}

// Rank 0 writes to the first of each pair.
using Sockets = std::array<std::array<int, 2>, worker_count>;

class GroupLoop {
public:
  GroupLoop(Rank &rank, const Gpu &gpu, const Sockets &sockets, const Case &each)
      : rank_(rank), gpu_(gpu), case_(each), warm_up_rounds_(rank.settings.rehearsal ? 1 : 4),
        round_count_(warm_up_rounds_ + each.timed_rounds),
        target_count_(std::min<size_t>(round_count_, gib / each.size_bytes)), own_(each.size_bytes),
        targets_(target_count_ * each.size_bytes), group_(rank.join("loop", each.rank_count)) {
    cu::driver().cuCtxGetCurrent(&context_);
    cu::driver().cuStreamCreate(&stream_, cu::stream_non_blocking);
    cu::driver().cuEventCreate(&event_, cu::event_disable_timing);
    // The floor has a block for each rank's value, and one for the sum.
    for (unsigned k = 0; k <= each.rank_count; ++k) {
      if (rank.index == 0) {
        blocks_.emplace_back(each.size_bytes);
        for (unsigned other = 1; other < each.rank_count; ++other)
          blocks_.back().send(sockets[other][0]);
      }
      rank.meet();
      if (rank.index > 0 && takes_part())
        blocks_.emplace_back(each.size_bytes, receive_descriptor(sockets[rank.index][1]));
    }
  }

  // Leaves `seed` past all that it has used. No two arrays have the same, so a stale one spoils its sum.
  void time_ways(unsigned &seed) {
    std::array<Figures, ways.size()> figures;
    for (size_t run = 0; run < (rank_.settings.rehearsal ? 1 : 5); ++run) {
      for (size_t turn = 0; turn < ways.size(); ++turn, seed += round_count_ * case_.rank_count) {
        const size_t way = (run + turn) % ways.size();
        time_run(ways[way], seed, figures[way]);
      }
    }
    for (size_t way = 0; way < ways.size() && rank_.index == 0; ++way)
      print_figures(way_names[way], case_.rank_count, case_.size_bytes, figures[way]);
  }

private:
  bool takes_part() const { return rank_.index < case_.rank_count; }
  cu::Address target(unsigned round) const {
    return targets_.address() + round % target_count_ * case_.size_bytes;
  }

  void time_run(Way way, unsigned first_seed, Figures &figures) {
    Board &board = rank_.board;
    const bool is_ours = way == Way::all_reduce || way == Way::complete;
    if (rank_.index == 0) {
      board.arrived.reset();
      board.folded.reset();
      board.tickets = 0;
      board.sleeps = 0;
    }
    rank_.meet();
    long sleeps = 0;
    for (unsigned round = 0; round < round_count_ && takes_part(); ++round) {
      if (round == warm_up_rounds_)
        sleeps = sleep_count();
      Stamps &stamps = board.stamps[rank_.index][round];
      stamps.started_us = now_us();
      gpu_.start_computing(own_.address(), case_.size_bytes,
                           first_seed + round * case_.rank_count + rank_.index, usual_steps);
      stamps.launched_us = now_us();
      if (is_ours)
        all_reduce(way, round);
      else if (way == Way::floor)
        all_reduce_by_hand(round, stamps);
      else
        wait_for_all(round);
      stamps.returned_us = now_us();
    }
    if (takes_part()) {
      board.sleeps += sleep_count() - sleeps;
      if (is_ours) {
        require_route(GPUFERRY_ROUTE_MAPPED);
        require(gpuferry_group_finish(group_.get(), nullptr));
      }
      cu::driver().cuCtxSynchronize();
    }
    rank_.meet(); // a check takes the GPU from whoever is still being timed
    for (unsigned age = 0; age < target_count_ && takes_part() && way != Way::alone; ++age) {
      const unsigned round = round_count_ - 1 - age;
      gpu_.check(target(round), case_.size_bytes, first_seed + round * case_.rank_count, case_.rank_count,
                 Grain::coarse);
    }
    if (rank_.index == 0)
      break_down(way, figures);
  }

  void wait_for_all(unsigned round) const {
    cu::driver().cuCtxSynchronize();
    rank_.board.arrived.advance(case_.rank_count);
    rank_.board.arrived.await((round + 1) * case_.rank_count, patience_ms);
  }

  void all_reduce(Way way, unsigned round) const {
    const gpuferry_array source = f32_array(own_.address(), case_.size_bytes);
    const gpuferry_array result = f32_array(target(round), case_.size_bytes);
    const gpuferry_options chosen = rank_.call_options(way == Way::all_reduce ? GPUFERRY_RETURN_EARLY : 0);
    require(gpuferry_group_all_reduce(group_.get(), GPUFERRY_SUM, &source, &result, &chosen, nullptr));
  }

  // The last rank to arrive still has its turn on the GPU, and sums. Nobody waits for the copy of the sum.
  void all_reduce_by_hand(unsigned round, Stamps &stamps) const {
    const cu::Driver &driver = cu::driver();
    const cu::Address sum = blocks_.back().address();
    gpu_.follow_context();
    gpu_.copy(blocks_[rank_.index].address(), own_.address(), case_.size_bytes);
    stamps.staged_us = now_us();
    if (++rank_.board.tickets % case_.rank_count == 0) {
      Sources sources{};
      for (unsigned k = 0; k < case_.rank_count; ++k)
        sources.addresses[k] = blocks_[k].address();
      if (case_.rank_count == 1)
        gpu_.copy(sum, sources.addresses[0], case_.size_bytes);
      else
        gpu_.sum(sum, case_.size_bytes, sources);
      rank_.board.folded.advance();
    }
    rank_.board.folded.await(round + 1, patience_ms);
    stamps.woken_us = now_us();
    driver.cuMemcpyDtoDAsync(target(round), sum, case_.size_bytes, stream_);
    if (!driver.cuCtxWaitEvent)
      return driver.cuStreamSynchronize(stream_);
    driver.cuEventRecord(event_, stream_);
    driver.cuCtxWaitEvent(context_, event_);
  }

  // A round lasts from the last rank's return to its next. The order of turns makes single rounds jump, so a
  // run's figure is their mean.
  void break_down(Way way, Figures &figures) const {
    const unsigned count = case_.rank_count;
    const auto end_of = [&](unsigned round) { return rank_.last(count, round, &Stamps::returned_us); };
    Figures rounds;
    for (unsigned round = warm_up_rounds_; round < round_count_; ++round) {
      const double start_us = end_of(round - 1), first_us = rank_.first(count, round, &Stamps::returned_us);
      rounds["median_us"].push_back(end_of(round) - start_us);
      rounds["last_launch_us"].push_back(rank_.last(count, round, &Stamps::launched_us) - start_us);
      rounds["first_return_us"].push_back(first_us - start_us);
      rounds["return_spread_us"].push_back(end_of(round) - first_us);
      if (way == Way::floor) {
        const double staged_us = rank_.last(count, round, &Stamps::staged_us);
        rounds["last_staged_us"].push_back(staged_us - start_us);
        rounds["folding_us"].push_back(rank_.first(count, round, &Stamps::woken_us) - staged_us);
      }
    }
    for (const auto &[key, samples] : rounds)
      figures[key].push_back(middle(samples));
    const Samples &lengths = rounds["median_us"];
    figures["slowest_us"].push_back(*std::max_element(lengths.begin(), lengths.end()));
    figures["total_us"].push_back((end_of(round_count_ - 1) - end_of(warm_up_rounds_ - 1)) /
                                  case_.timed_rounds);
    figures["sleeps"].push_back(static_cast<double>(rank_.board.sleeps) / (count * case_.timed_rounds));
  }

  Rank &rank_;
  const Gpu &gpu_;
  Case case_;
  unsigned warm_up_rounds_, round_count_;
  size_t target_count_; // each round has a target of its own, as far as 1 GiB goes
  DeviceMemory own_, targets_;
  std::deque<Block> blocks_;
  Group group_; // after the targets, since closing it waits for the last copy
  cu::Context context_ = nullptr;
  cu::Stream stream_ = nullptr;
  cu::Event event_ = nullptr;
};

} // namespace
} // namespace bench::groups::looping

bool bench::time_groups_loop(const Settings &settings) {
  using namespace groups::looping;
  Sockets sockets{};
  for (auto &ends : sockets)
    require_system(socketpair(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0, ends.data()) == 0, "socketpair");
  return groups::run_ranks(settings, [&](groups::Rank &rank) {
    const Gpu gpu(settings);
    unsigned seed = 0;
    for (const Case &each : loop_cases(settings.rehearsal)) {
      GroupLoop loop(rank, gpu, sockets, each);
      loop.time_ways(seed);
      rank.meet();
    }
  });
}
