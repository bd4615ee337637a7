// An all-reduce of large GPU arrays through the host, as between GPUs with no peer access. Every value must
// come down and every sum go up, and the floor makes only those copies, both ways at once.
#include "gpu.hpp"
#include "ranks.hpp"

#include <algorithm>

namespace bench::groups::staging {
namespace {

constexpr size_t piece_bytes = 4 * mib, lane_count = 4, ring_bytes = lane_count * piece_bytes;

class PinnedMemory {
public:
  explicit PinnedMemory(size_t size_bytes) { cu::driver().cuMemHostAlloc(&start_, size_bytes, 0); }
  ~PinnedMemory() { cu::driver().cuMemFreeHost.status(start_); }
  PinnedMemory(const PinnedMemory &) = delete;
  PinnedMemory &operator=(const PinnedMemory &) = delete;

  char *start() const { return static_cast<char *>(start_); }

private:
  void *start_ = nullptr;
};

class StagedSum {
public:
  // `rings` is shared, and has one for each rank and one for the sum.
  StagedSum(Rank &rank, float *rings)
      : rank_(rank), gpu_(rank.settings), size_bytes_(rank.settings.rehearsal ? mib : 256 * mib),
        piece_bytes_(std::min(piece_bytes, size_bytes_ / 2)), source_(size_bytes_), target_(size_bytes_),
        down_(size_bytes_), up_(size_bytes_), rings_(rings) {
    for (size_t side = 0; side < 2; ++side) {
      cu::driver().cuStreamCreate(&streams_[side], cu::stream_non_blocking);
      for (cu::Event &event : events_[side])
        cu::driver().cuEventCreate(&event, cu::event_disable_timing);
    }
    std::fill_n(ring(rank.index), ring_bytes / sizeof(float), 1.0F);
  }

  void time_ways(unsigned count) {
    const Group group = rank_.join("staged", count);
    const std::pair<const char *, std::function<void()>> all[] = {
        {"all_reduce", [&] { all_reduce(group.get()); }},
        {"floor", [&] { copy_whole(true, true); }},
        {"down", [&] { copy_whole(true, false); }},
        {"up", [&] { copy_whole(false, true); }},
        {"pieces", [&] { copy_pieces(); }},
        {"cpu_sum", [&] { sum_slices(count); }},
    };
    std::map<std::string, Figures> figures;
    const unsigned warm_up_turns = rank_.settings.rehearsal ? 0 : 3;
    for (unsigned turn = 0; turn < warm_up_turns + (rank_.settings.rehearsal ? 1 : 9);
         ++turn, seed_ += count) {
      if (group)
        gpu_.fill(source_.address(), size_bytes_, seed_ + rank_.index);
      for (const auto &[name, work] : all) {
        time_once(count, work, turn < warm_up_turns ? nullptr : &figures[name]);
        if (group && name == all[0].first)
          gpu_.check(target_.address(), size_bytes_, seed_, count);
      }
    }
    for (const auto &[name, work] : all)
      if (rank_.index == 0)
        print_figures(name, count, size_bytes_, figures[name]);
  }

private:
  float *ring(size_t number) const { return rings_ + number * ring_bytes / sizeof(float); }

  void time_once(unsigned count, const std::function<void()> &work, Figures *figures) {
    Stamps &stamps = rank_.board.stamps[rank_.index][0];
    rank_.meet();
    rank_.line_up();
    if (rank_.index < count) {
      const long sleeps = sleep_count();
      stamps.started_us = now_us();
      work();
      stamps.returned_us = now_us();
      rank_.board.sleeps += sleep_count() - sleeps;
    }
    rank_.meet();
    if (rank_.index > 0)
      return;
    const auto sleeps = static_cast<double>(rank_.board.sleeps.exchange(0));
    if (figures) {
      const double start_us = rank_.first(count, 0, &Stamps::started_us);
      (*figures)["total_us"].push_back(rank_.last(count, 0, &Stamps::returned_us) - start_us);
      (*figures)["first_return_us"].push_back(rank_.first(count, 0, &Stamps::returned_us) - start_us);
      (*figures)["sleeps"].push_back(sleeps / count);
    }
  }

  void all_reduce(gpuferry_group *group) const {
    const gpuferry_array source = f32_array(source_.address(), size_bytes_);
    const gpuferry_array target = f32_array(target_.address(), size_bytes_);
    const gpuferry_options staged = rank_.call_options(0, GPUFERRY_ROUTE_STAGED);
    require(gpuferry_group_all_reduce(group, GPUFERRY_SUM, &source, &target, &staged, nullptr));
    require_route(GPUFERRY_ROUTE_STAGED);
  }

  void copy_whole(bool downwards, bool upwards) const {
    if (downwards)
      cu::driver().cuMemcpyDtoHAsync(down_.start(), source_.address(), size_bytes_, streams_[0]);
    if (upwards)
      cu::driver().cuMemcpyHtoDAsync(target_.address(), up_.start(), size_bytes_, streams_[1]);
    wait_for_copies();
  }

  // The floor's bytes through a ring each way, with a wait before each lane is used again.
  void copy_pieces() const {
    const cu::Driver &driver = cu::driver();
    const size_t lanes = std::min(lane_count, size_bytes_ / piece_bytes_);
    for (size_t piece = 0; piece < size_bytes_ / piece_bytes_; ++piece) {
      const size_t lane = piece % lanes, there = piece * piece_bytes_, here = lane * piece_bytes_;
      for (size_t side = 0; side < 2; ++side) {
        if (piece >= lanes)
          driver.cuEventSynchronize(events_[side][lane]);
        if (side == 0)
          driver.cuMemcpyDtoHAsync(down_.start() + here, source_.address() + there, piece_bytes_,
                                   streams_[0]);
        else
          driver.cuMemcpyHtoDAsync(target_.address() + there, up_.start() + here, piece_bytes_, streams_[1]);
        driver.cuEventRecord(events_[side][lane], streams_[side]);
      }
    }
    wait_for_copies();
  }

  void wait_for_copies() const {
    for (const cu::Stream stream : streams_)
      cu::driver().cuStreamSynchronize(stream);
  }

  // Only the CPU's share: this rank's slice of every piece, with no copy and no wait.
  void sum_slices(unsigned count) const {
    constexpr size_t stretch = 1024;
    const size_t piece_count = size_bytes_ / piece_bytes_, length = piece_bytes_ / sizeof(float);
    for (size_t piece = 0; piece < piece_count; ++piece) {
      const size_t begin = piece % lane_count * length + rank_.index * length / count;
      for (size_t at = begin; at < begin + length / count; at += stretch) {
        std::array<float, stretch> sums{};
        for (unsigned k = 0; k < count; ++k)
          std::transform(sums.begin(), sums.end(), ring(k) + at, sums.begin(), std::plus<>());
        std::copy(sums.begin(), sums.end(), ring(worker_count) + at);
      }
    }
  }

  Rank &rank_;
  Gpu gpu_;
  size_t size_bytes_, piece_bytes_;
  DeviceMemory source_, target_;
  PinnedMemory down_, up_;
  float *rings_;
  cu::Stream streams_[2] = {};
  cu::Event events_[2][lane_count] = {};
  unsigned seed_ = 0;
};

} // namespace
} // namespace bench::groups::staging

bool bench::time_groups_staged(const Settings &settings) {
  using namespace groups::staging;
  auto *rings = static_cast<float *>(map_shared((worker_count + 1) * ring_bytes));
  return groups::run_ranks(settings, [&](groups::Rank &rank) {
    StagedSum sum(rank, rings);
    for (const unsigned count : {worker_count, 4U, 2U})
      sum.time_ways(count);
  });
}
