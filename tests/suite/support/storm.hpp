// What the processes of a kill storm share: a ledger of what was acknowledged, ended and killed. With it, a
// worker can tell an error that a kill explains from one that nothing does. It lies in a mapped file and has
// no lock, since any writer can die at any moment.
#pragma once

#include "storm_base.hpp"

#include <atomic>

constexpr size_t storm_worker_count = 16;

// A kill that was `begun` after `done` was read may have hit whatever happened since.
struct Kills {
  std::atomic<uint64_t> begun, done;
  bool any_since(uint64_t earlier_done) const { return begun > earlier_done; }
};

// An export or total that its maker was given a ticket for.
struct Acknowledged {
  gpuferry_ticket ticket;
  uint64_t seed, length;
  size_t owner;
  int32_t device;
  bool is_mortal, is_loan;
  uint64_t keeper_kills, owner_kills, worker_kills; // done before it was made
  std::atomic<bool> is_doomed;                      // set before anybody releases or replaces it
  std::atomic<uint64_t> additions_begun, additions_done;
  std::atomic<uint32_t> ids_begun, ids_done; // as bits. A total whose seed is 1 takes only additions with ids
};

constexpr uint64_t storm_queue_capacity = 8;

// A value that was offered to the queue.
struct Queued {
  uint32_t keeper_kills; // done before it was put
  std::atomic<bool> is_put, was_read, is_taken;
};

// Each worker shows one export of each kind at a time.
enum Shelf : uint8_t { named, unnamed, published, lent, running_total, shelf_count };

enum Action : uint8_t {
  exporting,
  replacing,
  publishing,
  lending,
  reading,
  reading_a_name,
  importing,
  reducing,
  accumulating,
  collecting,
  ending,
  putting,
  taking,
  action_count
};

struct Ledger {
  struct Seat {
    Kills kills;
    std::atomic<uint64_t> steps;
    std::atomic<Action> action;
    std::array<std::atomic<uint32_t>, shelf_count> shelves; // in `history`; 0 is nothing
  };
  std::array<Seat, storm_worker_count> seats;
  Kills keeper_kills, stager_kills, worker_kills;
  std::atomic<bool> is_over;

  std::array<std::atomic<uint64_t>, action_count> successes;
  std::array<std::atomic<uint64_t>, GPUFERRY_INTERNAL_ERROR + 1> statuses;
  std::atomic<uint32_t> routes;

  std::atomic<uint32_t> last_queued; // they are numbered from 1
  std::array<Queued, 1 << 23> queued;

  // A ring, far longer than anything stays on a shelf.
  std::atomic<uint32_t> last;
  std::array<Acknowledged, 1 << 17> history;
};

Ledger &ledger();

// A worker's part. It works on `device` until the storm is over, and then checks that it has lost nothing.
void work_in_storm(size_t seat, int32_t device, uint64_t seed);
// For one worker, once all have ended their work: the queue has lost no value and no room.
void audit_storm_queue();
// Once every worker has ended its work: its buffer can be reclaimed, and closing leaves it with nothing.
void settle_after_storm();
