// A pipeline: producers compute and put without synchronising, and one process takes each value into memory
// of its own. The ways take turns, a run each, and every value is checked once the clock has stopped.
#include "block.hpp"
#include "counter.hpp"
#include "ferry.hpp"
#include "gpu.hpp"
#include "pin.hpp"

#include <algorithm>
#include <map>
#include <new>
#include <optional>
#include <utility>

namespace bench::pipeline {
namespace {

constexpr unsigned most_producers = 4, capacity = 8, most_values = 320;
constexpr size_t most_pinned_bytes = mib; // of one value

// The floors have `capacity` slots, in a VMM block or in pinned host memory.
enum class Way : size_t { floor_vmm, floor_pinned, gpuferry };
constexpr std::array<const char *, 3> way_names = {"floor_vmm", "floor_pinned", "gpuferry"};

struct Case {
  const char *name;
  size_t size_bytes;
  unsigned values; // of one run
  unsigned producers = most_producers;
  bool taker_computes = false; // after each value, as a filter does
};

std::vector<Case> cases(bool rehearsal) {
  if (rehearsal)
    return {{"main", 4 * kib, 12}, {"main", 3 * mib, 12}, {"taker_computes", 64 * kib, 12, 1, true}};
  std::vector<Case> all;
  for (const size_t size_bytes : {4 * kib, mib, 64 * mib}) {
    const unsigned values = size_bytes > mib ? 128 : most_values;
    all.push_back({"main", size_bytes, values});
    all.push_back({"one_producer", size_bytes, values, 1});
    all.push_back({"taker_computes", size_bytes, values, most_producers, true});
  }
  return all;
}

// What the processes share in one run. The floors note slots in the order in which they come free or fill,
// so that nobody waits for a slot while another is ready.
struct Run {
  std::atomic<unsigned> begun{0}, reserved{0}, filled{0};
  Counter freed;
  std::array<Counter, most_values> is_filled;
  std::array<unsigned, most_values> freed_slots{}, filled_slots{};
  std::array<double, most_values> put_us{};
};

struct Board {
  Case current{};
  gpuferry_ticket queue{};
  char *pinnable = static_cast<char *>(map_shared(capacity * most_pinned_bytes));
  Run run;
};

// One process's memory for a case.
struct Side {
  Side(const Board &board, int descriptor)
      : size_bytes(board.current.size_bytes), own(size_bytes), block(capacity * size_bytes, descriptor),
        pin(board.pinnable, capacity * most_pinned_bytes) {}

  cu::Address in_block(unsigned slot) const { return block.address() + slot * size_bytes; }
  char *in_pinned(unsigned slot) const { return pin.host() + slot * size_bytes; }

  size_t size_bytes;
  DeviceMemory own;
  Block block;
  Pin pin;
};

class Producer {
public:
  Producer(const Settings &settings, Board &board)
      : gpu_(settings), space_(open_space(settings)), board_(board) {}

  void set_up(int socket) { side_.emplace(board_, receive_descriptor(socket)); }

  // Producers share out the values as they go, so all work until the end.
  void produce(Way way, unsigned first_seed) const {
    for (unsigned value = 0; (value = board_.run.begun++) < board_.current.values;) {
      gpu_.start_computing(side_->own.address(), side_->size_bytes, first_seed + value, usual_steps);
      board_.run.put_us[value] = time_us([&] { way == Way::gpuferry ? put() : put_by_hand(way); });
    }
  }

private:
  void put() const {
    const gpuferry_array source = f32_array(side_->own.address(), side_->size_bytes);
    const gpuferry_options defaults = options();
    require(gpuferry_put(space_.get(), board_.queue.text, &source, &defaults));
  }

  void put_by_hand(Way way) const {
    Run &run = board_.run;
    gpu_.follow_context();
    unsigned slot = run.reserved++;
    if (slot >= capacity) {
      run.freed.await(slot - capacity + 1, patience_ms);
      slot = run.freed_slots[slot - capacity];
    }
    if (way == Way::floor_vmm)
      gpu_.copy(side_->in_block(slot), side_->own.address(), side_->size_bytes);
    else
      gpu_.download(side_->in_pinned(slot), side_->own.address(), side_->size_bytes);
    const unsigned position = run.filled++;
    run.filled_slots[position] = slot;
    run.is_filled[position].advance();
  }

  Gpu gpu_;
  Space space_;
  Board &board_;
  std::optional<Side> side_;
};

using Figures = std::map<std::string, Samples>;

double middle_of(Samples samples) {
  std::sort(samples.begin(), samples.end());
  return samples[samples.size() / 2];
}

class Taker {
public:
  explicit Taker(const Settings &settings)
      : rehearsal_(settings.rehearsal), board_(*new (map_shared(sizeof(Board))) Board),
        team_(most_producers, [&](unsigned index, int socket) { return start(settings, index, socket); }),
        gpu_(settings), space_(open_space(settings)) {}

  // After a failure the producers may be stuck, so it ends there.
  void time_case(const Case &each) {
    board_.current = each;
    const Side side(board_, -1);
    for (unsigned index = 0; index < most_producers; ++index)
      side.block.send(team_.socket(index));
    team_.run({Step::set_up});
    const gpuferry_options defaults = options();
    require(gpuferry_new_queue(space_.get(), "frames", capacity, &defaults, &board_.queue));
    const DeviceMemory targets(each.values * each.size_bytes);

    std::vector<Way> ways = {Way::gpuferry, Way::floor_vmm};
    if (each.size_bytes <= most_pinned_bytes)
      ways.push_back(Way::floor_pinned);
    std::map<Way, Figures> figures;
    for (unsigned run = 0; run < (rehearsal_ ? 1 : 7); ++run) {
      for (const Way way : ways)
        time_run(way, side, targets, figures[way]);
      std::rotate(ways.begin(), ways.begin() + 1, ways.end());
    }
    for (const auto &[way, own] : figures) {
      Record record(way_names.at(static_cast<size_t>(way)));
      record.text("case", each.name).integer("size_bytes", each.size_bytes);
      for (const auto &[key, samples] : own)
        record.samples(key.c_str(), samples);
      record.print();
    }
  }

private:
  Team::Obey start(const Settings &settings, unsigned index, int socket) {
    return [producer = std::make_shared<Producer>(settings, board_), &board = board_, index,
            socket](const Order &order) {
      if (order.step == Step::set_up)
        producer->set_up(socket);
      else if (index < board.current.producers)
        producer->produce(static_cast<Way>(order.way), order.round);
    };
  }

  void time_run(Way way, const Side &side, const DeviceMemory &targets, Figures &figures) {
    const Case each = board_.current;
    const auto target = [&](unsigned position) { return targets.address() + position * each.size_bytes; };
    gpu_.poison(targets.address(), each.values * each.size_bytes);
    new (&board_.run) Run;
    const unsigned first_seed = std::exchange(next_seed_, next_seed_ + each.values);
    Samples taken_at_us, take_us;
    unsigned through_host = 0;

    team_.give({Step::hand_over, static_cast<size_t>(way), 0, first_seed});
    for (unsigned position = 0; position < each.values; ++position) {
      take_us.push_back(time_us([&] { take(way, side, position, target(position)); }));
      taken_at_us.push_back(now_us());
      through_host +=
          way == Way::gpuferry ? gpuferry_last_routes() == GPUFERRY_ROUTE_HOST : way != Way::floor_vmm;
      if (each.taker_computes)
        gpu_.start_computing(side.own.address(), each.size_bytes, 0, usual_steps);
    }
    team_.wait();
    cu::driver().cuCtxSynchronize();

    std::vector<bool> has_arrived(each.values);
    for (unsigned position = 0; position < each.values; ++position) {
      const unsigned value = identify(target(position), first_seed, has_arrived);
      gpu_.check(target(position), each.size_bytes, first_seed + value, 1, Grain::coarse);
    }
    // The queue fills at the start, and at the end it drains with nobody computing.
    const unsigned first = each.values / 4, last = each.values - (rehearsal_ ? 1 : 2 * capacity);
    const double *put_us = board_.run.put_us.data();
    figures["per_second"].push_back(1e6 * (last - first) / (taken_at_us[last] - taken_at_us[first]));
    figures["put_us"].push_back(middle_of({put_us + first, put_us + last}));
    figures["take_us"].push_back(middle_of({take_us.begin() + first, take_us.begin() + last}));
    figures["slowest_put_us"].push_back(*std::max_element(put_us + first, put_us + last));
    figures["host_percent"].push_back(100.0 * through_host / each.values);
  }

  void take(Way way, const Side &side, unsigned position, cu::Address target) {
    if (way == Way::gpuferry) {
      const gpuferry_array into = f32_array(target, side.size_bytes);
      const gpuferry_options defaults = options();
      return require(gpuferry_take(space_.get(), board_.queue.text, &into, &defaults));
    }
    Run &run = board_.run;
    if (board_.current.taker_computes)
      gpu_.follow_context();
    run.is_filled[position].await(1, patience_ms);
    const unsigned slot = run.filled_slots[position];
    if (way == Way::floor_vmm)
      gpu_.copy(target, side.in_block(slot), side.size_bytes);
    else
      gpu_.upload(target, side.in_pinned(slot), side.size_bytes);
    run.freed_slots[position] = slot;
    run.freed.advance();
  }

  // Which value it is, of those that have not arrived before, by its first elements.
  unsigned identify(cu::Address values, unsigned first_seed, std::vector<bool> &has_arrived) const {
    std::array<float, 4> start{};
    gpu_.download(start.data(), values, sizeof start);
    for (unsigned value = 0; value < has_arrived.size(); ++value) {
      bool matches = !has_arrived[value];
      for (unsigned index = 0; index < start.size(); ++index)
        matches &= start[index] == random_value(first_seed + value, index, Grain::coarse);
      if (matches) {
        has_arrived[value] = true;
        return value;
      }
    }
    throw std::runtime_error("a value is wrong, or arrived twice");
  }

  bool rehearsal_;
  Board &board_;
  Team team_;
  Gpu gpu_;
  Space space_;
  unsigned next_seed_ = 1;
};

} // namespace
} // namespace bench::pipeline

bool bench::time_queue(const Settings &settings) {
  pipeline::Taker taker(settings);
  for (const pipeline::Case &each : pipeline::cases(settings.rehearsal))
    taker.time_case(each);
  return true;
}
