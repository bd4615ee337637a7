// An all-reduce of host arrays, in turns with Open MPI's. Under mpirun each process is one rank. Otherwise it
// starts the ranks itself, and Open MPI is left out.
#include "ranks.hpp"

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <optional>

#include <dlfcn.h>

namespace bench::groups::hosted {
namespace {

// Loaded at run time, so that the program can be built where there is none. Its handles are addresses of
// symbols.
class OpenMpi {
public:
  OpenMpi() : library_(dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL)) {
    if (!library_)
      throw std::runtime_error(dlerror());
    check(find<int(int *, char ***)>("MPI_Init")(nullptr, nullptr));
    world_ = find<void>("ompi_mpi_comm_world");
    f32_ = find<void>("ompi_mpi_float");
    sum_ = find<void>("ompi_mpi_op_sum");
    all_reduce_ = find<AllReduce>("MPI_Allreduce");
  }

  void all_reduce(const float *source, float *target, size_t count) const {
    check(all_reduce_(source, target, static_cast<int>(count), f32_, sum_, world_));
  }

  std::string version() const {
    std::array<char, 8192> text{};
    int length = 0;
    check(find<int(char *, int *)>("MPI_Get_library_version")(text.data(), &length));
    return {text.data(), std::strcspn(text.data(), ",")};
  }

  void finish() const { check(find<int()>("MPI_Finalize")()); }

private:
  using AllReduce = int(const void *, void *, int, void *, void *, void *);

  template <class Symbol> Symbol *find(const char *name) const {
    void *address = dlsym(library_, name);
    if (!address)
      throw std::runtime_error(std::string("Open MPI lacks ") + name);
    return reinterpret_cast<Symbol *>(address);
  }

  static void check(int status) {
    if (status != 0)
      throw std::runtime_error("Open MPI gave error " + std::to_string(status));
  }

  void *library_, *world_ = nullptr, *f32_ = nullptr, *sum_ = nullptr;
  AllReduce *all_reduce_ = nullptr;
};

// A rank's values are its number, from 1, times this. They are quick to make, and their sum is exact in any
// order.
float unit_value(unsigned seed, size_t index) {
  return static_cast<float>(static_cast<int>((static_cast<unsigned>(index) + seed) * 2'654'435'761U >> 16));
}

class HostSum {
public:
  HostSum(Rank &rank, const OpenMpi *mpi) : rank_(rank), mpi_(mpi), group_(rank.join("host", worker_count)) {
    gpuferry_group *own = nullptr;
    const std::string name = "alone/" + std::to_string(rank.index);
    require(gpuferry_group_join(rank.space.get(), name.c_str(), 0, 1, nullptr, &own));
    alone_.reset(own);
  }

  void time_ways(size_t size_bytes, unsigned timed_rounds) {
    source_.assign(size_bytes / sizeof(float), 0);
    target_ = source_;
    const gpuferry_array source = on_host(f32_array(cu::address(source_.data()), size_bytes));
    const gpuferry_array target = on_host(f32_array(cu::address(target_.data()), size_bytes));
    const gpuferry_options waiting = rank_.call_options();
    const auto all_reduce = [&](const Group &group) {
      require(gpuferry_group_all_reduce(group.get(), GPUFERRY_SUM, &source, &target, &waiting, nullptr));
    };
    constexpr unsigned of_all = worker_count * (worker_count + 1) / 2;
    std::vector<Way> all = {
        {"all_reduce", of_all, [&] { all_reduce(group_); }},
        {"memcpy", rank_.index + 1, [&] { std::memcpy(target.data, source.data, size_bytes); }},
    };
    if (mpi_)
      all.push_back(
          {"open_mpi", of_all, [&] { mpi_->all_reduce(source_.data(), target_.data(), source_.size()); }});
    if (size_bytes == 4 * kib) {
      all.push_back({"group_of_one", rank_.index + 1, [&] { all_reduce(alone_); }});
      all.push_back({"barrier", 0, [&] { require(gpuferry_group_barrier(group_.get(), &waiting)); }});
    }
    for (size_t run = 0; run < (rank_.settings.rehearsal ? 1 : 5); ++run)
      for (size_t turn = 0; turn < all.size(); ++turn)
        time_run(all[(run + turn) % all.size()], timed_rounds);
    for (const Way &way : all)
      if (rank_.index == 0)
        print_figures(way.name, worker_count, size_bytes, way.figures);
  }

private:
  struct Way {
    const char *name;
    unsigned factor; // of the result's values, or 0 if it has none
    std::function<void()> call;
    Figures figures{};
  };

  void time_run(Way &way, unsigned timed_rounds) {
    const unsigned warm_up_rounds = rank_.settings.rehearsal ? 1 : std::max(2U, timed_rounds / 10);
    long sleeps = 0;
    rank_.meet();
    for (unsigned round = 0; round < warm_up_rounds + timed_rounds; ++round) {
      fill(++seed_);
      const long before = sleep_count();
      rank_.line_up();
      const double started_us = now_us();
      way.call();
      rank_.board.stamps[rank_.index][round] = {started_us, 0, 0, 0, now_us()};
      rank_.line_up(); // a check takes memory bandwidth from whoever is still being timed
      sleeps += round < warm_up_rounds ? 0 : sleep_count() - before;
      if (way.factor > 0 && !matches(seed_, way.factor))
        throw std::runtime_error(std::string("the result of ") + way.name + " is wrong");
    }
    rank_.board.sleeps += sleeps;
    rank_.meet();
    if (rank_.index > 0)
      return;
    Figures rounds;
    for (unsigned round = warm_up_rounds; round < warm_up_rounds + timed_rounds; ++round) {
      const double start_us = rank_.last(worker_count, round, &Stamps::started_us);
      rounds["total_us"].push_back(rank_.last(worker_count, round, &Stamps::returned_us) - start_us);
      rounds["first_return_us"].push_back(rank_.first(worker_count, round, &Stamps::returned_us) - start_us);
    }
    for (const auto &[key, samples] : rounds)
      way.figures[key].push_back(middle(samples));
    way.figures["slowest_us"].push_back(
        *std::max_element(rounds["total_us"].begin(), rounds["total_us"].end()));
    way.figures["sleeps"].push_back(static_cast<double>(rank_.board.sleeps.exchange(0)) /
                                    (worker_count * timed_rounds));
  }

  void fill(unsigned seed) {
    const auto factor = static_cast<float>(rank_.index + 1);
    for (size_t i = 0; i < source_.size(); ++i)
      source_[i] = factor * unit_value(seed, i);
  }

  bool matches(unsigned seed, unsigned factor) const {
    unsigned wrong_count = 0;
    for (size_t i = 0; i < target_.size(); ++i)
      wrong_count += target_[i] == static_cast<float>(factor) * unit_value(seed, i) ? 0 : 1;
    return wrong_count == 0;
  }

  Rank &rank_;
  const OpenMpi *mpi_;
  Group group_, alone_;
  std::vector<float> source_, target_;
  unsigned seed_ = 0;
};

void time_sizes(Rank &rank, const OpenMpi *mpi) {
  using Sizes = std::vector<std::pair<size_t, unsigned>>;
  const Sizes real = {{4 * kib, 200}, {16 * kib, 200}, {64 * kib, 200}, {256 * kib, 100},
                      {mib, 50},      {4 * mib, 20},   {16 * mib, 7},   {64 * mib, 3}};
  HostSum sum(rank, mpi);
  for (const auto &[size_bytes, rounds] : rank.settings.rehearsal ? Sizes{{4 * kib, 2}, {64 * kib, 1}} : real)
    sum.time_ways(size_bytes, rounds);
}

// For ranks that were not forked from one another. Rank 0 removes the name once all have it.
Board &open_board(const std::string &name) {
  const int file = shm_open(name.c_str(), O_RDWR | O_CREAT, 0600);
  require_system(file >= 0 && ftruncate(file, sizeof(Board)) == 0, "shm_open");
  void *memory = mmap(nullptr, sizeof(Board), PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
  require_system(memory != MAP_FAILED, "mmap");
  close(file);
  return *static_cast<Board *>(memory);
}

constexpr const char *own_rank_variable = "BENCH_RANK";

// Each is a fresh program, as under mpirun. A child that is only forked looks for the driver in every call.
bool start_ranks(const Settings &settings) {
  return run_children([&](unsigned index) {
    setenv(own_rank_variable, std::to_string(index).c_str(), 1);
    execl("/proc/self/exe", "gpuferry_bench", "groups-host", settings.space.c_str(),
          settings.rehearsal ? "--rehearse" : nullptr, nullptr);
    std::perror("execl");
    return false;
  });
}

} // namespace
} // namespace bench::groups::hosted

bool bench::time_groups_host(const Settings &settings) {
  using namespace groups::hosted;
  const char *number = std::getenv(own_rank_variable);
  std::optional<OpenMpi> mpi;
  if (const char *count = std::getenv("OMPI_COMM_WORLD_SIZE")) {
    if (std::stoul(count) != worker_count)
      throw std::runtime_error("mpirun must start " + std::to_string(worker_count) + " processes");
    number = std::getenv("OMPI_COMM_WORLD_RANK");
    mpi.emplace();
  }
  if (!number)
    return start_ranks(settings);
  const std::string name = "/" + settings.space;
  const auto index = static_cast<unsigned>(std::stoul(number));
  return groups::run_rank(settings, open_board(name), index, [&](groups::Rank &rank) {
    rank.meet();
    if (index == 0)
      shm_unlink(name.c_str());
    if (index == 0 && mpi)
      Record("machine").text("mpi", mpi->version()).print();
    time_sizes(rank, mpi ? &*mpi : nullptr);
    if (mpi)
      mpi->finish();
  });
}
