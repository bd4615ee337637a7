// What the processes of a pause storm share. Nobody dies, so the ledger is exact: it has a line for each
// value that was ever exported or added, with what its sender was told and how often it arrived.
#pragma once

#include "storm_base.hpp"

#include <atomic>

namespace pauses {

constexpr size_t worker_count = 8, mailbox_count = 4, total_count = 2;

constexpr uint64_t queue_capacity = 4;
// The total takes only additions with ids, and is collected once, in the end.
constexpr const char *queue_name = "queue", *id_total_name = "ids";

inline std::string mailbox_name(size_t index) { return "mailbox/" + std::to_string(index); }
inline std::string total_name(size_t index) { return "total/" + std::to_string(index); }

enum class Fate : uint8_t {
  sending,
  sent,
  not_sent,   // the call failed or was given up, and had no effect
  maybe_sent, // the same, in one of the cases where the manual says that it may still take effect
};

// One array that was exported or put, or one addition.
struct Parcel {
  std::atomic<Fate> fate;
  std::atomic<bool> is_addition;
  std::atomic<uint8_t> arrivals;
  // A read filled its target with it, and then said that it "may still be released".
  std::atomic<bool> has_maybe_arrived;
};

enum Step : uint8_t {
  exporting,
  publishing,
  lending,
  reading,
  summing,
  preparing,
  importing,
  releasing_later,
  adding,
  collecting,
  putting,
  taking,
  adding_once,
  step_count
};
constexpr std::array<const char *, step_count> step_names = {
    "export",           "publish",    "lend",    "read", "reduce", "prepared read",        "import",
    "read and release", "accumulate", "collect", "put",  "take",   "accumulate with an id"};

// How a call came to nothing.
enum Setback : uint8_t {
  given_up,
  given_up_in_silence,
  dropped,
  timed_out,
  timed_out_in_silence,
  setback_count
};
constexpr std::array<const char *, setback_count> setback_names = {
    "given up", "given up after a second's silence", "dropped when prepared", "timed out",
    "timed out on a paused process"};

struct Ledger {
  struct Seat {
    std::atomic<uint64_t> steps, interrupts;
    std::atomic<Step> step;
  };
  // A name that is never replaced, so its value stays until it is taken.
  struct Mailbox {
    // Readers that overlap may all get a value, even if each releases it. So they take turns.
    std::atomic<bool> has_reader;
    std::atomic<bool> seems_full; // only a hint
  };
  std::array<Seat, worker_count> seats;
  std::array<Mailbox, mailbox_count> mailboxes;
  std::atomic<bool> is_over;

  std::array<std::atomic<uint64_t>, step_count> successes;
  std::array<std::atomic<uint64_t>, setback_count> setbacks;
  std::atomic<uint32_t> routes;

  // Imports that said the same as a read that `has_maybe_arrived`. They give no buffer to tell the parcel by.
  std::atomic<uint64_t> unseen_parcels;
  std::atomic<int64_t> last_id;
  std::atomic<uint64_t> last_parcel; // they are numbered from 1
  std::array<Parcel, 1 << 24> parcels;
};

Ledger &ledger();

// A worker's parts, in this order. Each is begun only when all workers have ended the one before.
void take_seat(size_t seat, int32_t device, uint64_t seed);
void work();          // until the storm is over
void take_the_rest(); // one worker empties the mailboxes, the queue and the totals
void close_buffers(); // each of which must be free of readers
void leave_the_space();
void check_nothing_is_left();

} // namespace pauses
