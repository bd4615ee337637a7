// storm.hpp: a worker that makes calls at random, and judges each outcome by the ledger.
#include "storm.hpp"

#include "prepared.hpp"

#include <bitset>
#include <deque>
#include <random>
#include <utility>

namespace {

// The low bits of a seed are 1, so those of a sum count its terms.
constexpr uint64_t count_mask = (1 << 24) - 1;
// Arrays that share a block, and one that has a block to itself.
constexpr std::array<uint64_t, 3> lengths = {509, 12007, 4 * MiB / 8 + 1};
constexpr uint64_t total_length = lengths[1];

constexpr const char *queue_name = "storm/queue";

uint64_t count_of(uint32_t ids) { return std::bitset<32>(ids).count(); }

using Sources = std::vector<const Acknowledged *>;

class StormWorker {
public:
  StormWorker(size_t seat, int32_t device, uint64_t seed)
      : seat_(seat), device_(device), random_(seed), keeper_kills_(ledger().keeper_kills.done),
        baseline_(device) {}

  void step() {
    static constexpr std::array<void (StormWorker::*)(), action_count> actions = {
        &StormWorker::export_unnamed, &StormWorker::replace, &StormWorker::publish,
        &StormWorker::lend,           &StormWorker::read,    &StormWorker::read_name,
        &StormWorker::import,         &StormWorker::reduce,  &StormWorker::accumulate,
        &StormWorker::collect,        &StormWorker::release, &StormWorker::put_in_queue,
        &StormWorker::take_or_drop};
    Ledger::Seat &seat = ledger().seats[seat_];
    seat.action = static_cast<Action>(random_() % action_count);
    stager_kills_ = ledger().stager_kills.done;
    keeper_kills_at_step_ = ledger().keeper_kills.done;
    if (space_ || judge(gpuferry_open(nullptr, &space_)))
      (this->*actions[seat.action])();
    ++seat.steps;
  }

  void check_own_exports_and_end_imports() {
    for (const Shelf shelf : {named, unnamed, published, lent})
      if (const Acknowledged *own = on(seat_, shelf))
        check_read(*own);
    while (!imports_.empty())
      close_oldest_import();
  }

  // A keeper that is killed takes a queueful with it at most.
  void audit_queue() {
    while (take_from_queue(true)) {
    }
    const Ledger &book = ledger();
    uint64_t lost = 0;
    for (uint32_t number = 1; number <= book.last_queued; ++number) {
      const Queued &value = book.queued[number];
      if (!value.is_put || value.was_read)
        continue;
      REQUIRE_MESSAGE(book.keeper_kills.any_since(value.keeper_kills), "value ", number, " was lost");
      REQUIRE(++lost <= storm_queue_capacity * book.keeper_kills.done);
    }
    for (uint64_t count = 0; count < storm_queue_capacity; ++count)
      MUST(gpuferry_put(space_, queue_name, array(lengths[0]), Options()));
    REFUSED(gpuferry_put(space_, queue_name, array(lengths[0]), Options()), TIMEOUT, "full");
  }

  void settle() {
    for (Owned *owned : {&allocated_, &loan_}) {
      if (owned->buffer)
        judge(gpuferry_reclaim(owned->buffer, Options().timeout(patience)), {}, {}, owned->keeper_kills);
      gpuferry_buffer_close(owned->buffer, nullptr);
    }
    gpuferry_close(space_);
    baseline_.await_return();
  }

private:
  struct Owned {
    gpuferry_buffer *buffer = nullptr;
    uint64_t keeper_kills = 0, seed = 0;
  };

  const Array &array(uint64_t length) {
    return arrays_.try_emplace(length, spec_for(length), device_).first->second;
  }
  bool one_in(uint64_t count) { return random_() % count == 0; }
  uint64_t new_seed() { return (random_() & ~count_mask) | 1; }
  uint64_t some_length() { return one_in(200) ? lengths[2] : lengths[random_() % 2]; }
  static std::string name_of(size_t seat) { return "worker/" + std::to_string(seat); }

  static Acknowledged *on(size_t seat, Shelf shelf) {
    const uint32_t index = ledger().seats[seat].shelves[shelf];
    return index == 0 ? nullptr : &ledger().history[index];
  }
  // Another GPU's loan would be staged. A ring is slow to make, so that is mostly left to the host's workers.
  Acknowledged *some_export() {
    const auto shelf = static_cast<Shelf>(random_() % running_total);
    Acknowledged *entry = on(random_() % storm_worker_count, shelf);
    const bool is_far_loan = entry && entry->is_loan && device_ != GPUFERRY_HOST && entry->device != device_;
    return is_far_loan && !one_in(100) ? nullptr : entry;
  }

  // Success gives true. The test fails unless an error is `expected`, or the ledger explains it.
  // `buffer_kills` is the count of keeper kills from before the call's buffer was made.
  bool judge(gpuferry_status status, const Sources &sources = {}, gpuferry_status expected = GPUFERRY_OK,
             uint64_t buffer_kills = UINT64_MAX) {
    Ledger &book = ledger();
    ++book.statuses.at(status);
    if (status == GPUFERRY_OK) {
      keeper_kills_ = keeper_kills_at_step_;
      book.routes |= gpuferry_last_routes();
      return true;
    }
    bool is_explained = status == expected ||
                        (status == GPUFERRY_KEEPER_LOST &&
                         book.keeper_kills.any_since(std::min(keeper_kills_, buffer_kills))) ||
                        (status == GPUFERRY_PEER_LOST && book.stager_kills.any_since(stager_kills_));
    for (const Acknowledged *source : sources) {
      const bool lost_owner = book.seats[source->owner].kills.any_since(source->owner_kills);
      if (status == GPUFERRY_GONE)
        is_explained |= source->is_doomed || (source->is_mortal && lost_owner);
      if (status == GPUFERRY_KEEPER_LOST)
        is_explained |= book.keeper_kills.any_since(source->keeper_kills);
      if (status == GPUFERRY_PEER_LOST && source->is_loan)
        is_explained |= lost_owner || book.keeper_kills.any_since(source->keeper_kills);
      if (status == GPUFERRY_PEER_LOST && source->additions_begun > 0)
        is_explained |= book.worker_kills.any_since(source->worker_kills);
    }
    if (!is_explained)
      FAIL("no kill explains " << std::string(gpuferry_status_name(status)) << ": "
                               << std::string(gpuferry_last_error()));
    return false;
  }

  void succeed() const { ++ledger().successes[ledger().seats[seat_].action]; }

  // `make` gets the options and the place for a ticket, and says whether it succeeded.
  void shelve(Shelf shelf, uint64_t seed, uint64_t length,
              const std::function<bool(const Options &, gpuferry_ticket *)> &make) {
    Ledger &book = ledger();
    const auto index = static_cast<uint32_t>(1 + book.last++ % (book.history.size() - 1));
    auto &entry = *new (&book.history[index]) Acknowledged{};
    entry.seed = seed;
    entry.length = length;
    entry.owner = seat_;
    entry.device = device_;
    entry.is_loan = shelf == lent;
    entry.is_mortal = entry.is_loan || (shelf != named && one_in(4));
    entry.keeper_kills = keeper_kills_at_step_;
    entry.owner_kills = book.seats[seat_].kills.done;
    entry.worker_kills = book.worker_kills.done;
    const Options options = Options().lifetime(entry.is_mortal ? GPUFERRY_LIFETIME_PROCESS : 0);
    // Half of a GPU's exports stay on it, however small.
    if (make(options.routes(device_ != GPUFERRY_HOST && one_in(2) ? resident().raw.routes : 0),
             &entry.ticket)) {
      book.seats[seat_].shelves[shelf] = index;
      if (shelf != running_total)
        succeed();
    }
  }

  bool withdraw(Acknowledged *entry) {
    if (!entry)
      return true;
    entry->is_doomed = true;
    return judge(gpuferry_release(space_, entry->ticket.text));
  }

  void export_to(Shelf shelf, const char *name) {
    const uint64_t seed = new_seed(), length = some_length();
    const Array &source = array(length);
    write_values(source.view(), seed);
    shelve(shelf, seed, length, [&](const Options &options, gpuferry_ticket *ticket) {
      return judge(gpuferry_export(space_, name, source, options, ticket));
    });
  }

  void export_unnamed() {
    if (withdraw(on(seat_, unnamed)))
      export_to(unnamed, nullptr);
  }

  void replace() {
    if (Acknowledged *former = on(seat_, named))
      former->is_doomed = true;
    export_to(named, name_of(seat_).c_str());
  }

  // Takes a buffer back from its readers. One whose keeper died is closed.
  bool reclaim(Owned &owned, Shelf shelf) {
    if (!withdraw(on(seat_, shelf)))
      return false;
    if (!owned.buffer)
      return true;
    const gpuferry_status status = gpuferry_reclaim(owned.buffer, Options().timeout(Milliseconds(2)));
    return keep_unless_lost(owned, status, GPUFERRY_TIMEOUT);
  }

  bool keep_unless_lost(Owned &owned, gpuferry_status status, gpuferry_status expected = GPUFERRY_OK) {
    const uint64_t keeper_kills = keeper_kills_; // an old buffer's success says nothing of the space
    const bool succeeded = judge(status, {}, expected, owned.keeper_kills);
    keeper_kills_ = keeper_kills;
    if (status == GPUFERRY_KEEPER_LOST)
      gpuferry_buffer_close(std::exchange(owned.buffer, nullptr), nullptr);
    return succeeded;
  }

  void publish_from(Owned &owned, Shelf shelf) {
    gpuferry_array view{};
    MUST(gpuferry_buffer_array(owned.buffer, &view));
    if (shelf == published)
      write_values(view, owned.seed = new_seed());
    shelve(shelf, owned.seed, view.shape[0], [&](const Options &options, gpuferry_ticket *ticket) {
      return keep_unless_lost(owned, gpuferry_publish(owned.buffer, nullptr, options, ticket));
    });
  }

  void publish() {
    if (!reclaim(allocated_, published))
      return;
    if (!allocated_.buffer) {
      allocated_.keeper_kills = keeper_kills_;
      const gpuferry_array like = spec_for(some_length()).at(nullptr, device_);
      if (!judge(gpuferry_alloc(space_, &like, nullptr, &allocated_.buffer)))
        return;
    }
    publish_from(allocated_, published);
  }

  // The lent memory never changes, since readers may remain when a keeper dies.
  // A real driver promises nothing to the readers of a lender that is killed.
  void lend() {
    if (backend() != Backend::sim || device_ == GPUFERRY_HOST || !reclaim(loan_, lent))
      return;
    if (!lent_)
      write_values(lent_.emplace(spec_for(lengths[0]), device_).view(), loan_.seed = new_seed());
    if (!loan_.buffer) {
      loan_.keeper_kills = keeper_kills_;
      if (!judge(gpuferry_lend(space_, *lent_, nullptr, &loan_.buffer)))
        return;
    }
    publish_from(loan_, lent);
  }

  bool check_read(const Acknowledged &entry) {
    const Array &target = array(entry.length);
    poison(target.view());
    if (!judge(gpuferry_read(space_, entry.ticket.text, target, nullptr), {&entry}))
      return false;
    REQUIRE(seed_in(target.view()) == entry.seed);
    return true;
  }

  void read() {
    if (const Acknowledged *entry = some_export(); entry && check_read(*entry))
      succeed();
  }

  // A name that was acknowledged lasts as long as its keeper.
  void read_name() {
    const size_t seat = random_() % storm_worker_count;
    const Acknowledged *entry = on(seat, named);
    if (!entry)
      return;
    gpuferry_buffer *buffer = nullptr;
    const gpuferry_status status = gpuferry_import(space_, name_of(seat).c_str(), device_, nullptr, &buffer);
    const bool may_be_missing = ledger().keeper_kills.any_since(entry->keeper_kills);
    if (!judge(status, {}, may_be_missing ? GPUFERRY_NOT_FOUND : GPUFERRY_OK))
      return;
    const uint64_t seed = seed_of(buffer);
    REQUIRE((entry->is_doomed || may_be_missing ? (seed & count_mask) == 1 : seed == entry->seed));
    MUST(gpuferry_buffer_close(buffer, nullptr));
    succeed();
  }

  void close_oldest_import() {
    REQUIRE(seed_of(imports_.front().first) == imports_.front().second);
    MUST(gpuferry_buffer_close(imports_.front().first, nullptr));
    imports_.pop_front();
  }

  // An import is held over many steps, whatever becomes of its export and its keeper.
  void import() {
    if (imports_.size() == 2)
      close_oldest_import();
    const Acknowledged *entry = some_export();
    gpuferry_buffer *buffer = nullptr;
    if (entry && !entry->is_loan &&
        judge(gpuferry_import(space_, entry->ticket.text, device_, nullptr, &buffer), {entry})) {
      REQUIRE(seed_of(buffer) == entry->seed);
      imports_.emplace_back(buffer, entry->seed);
      succeed();
    }
  }

  void reduce() {
    Sources sources;
    std::vector<const char *> keys;
    uint64_t seed = 0;
    for (int tries = 0; tries < 8; ++tries) {
      const Acknowledged *entry = some_export();
      if (entry && !entry->is_doomed && (sources.empty() || entry->length == sources[0]->length)) {
        sources.push_back(entry);
        keys.push_back(entry->ticket.text);
        seed += entry->seed;
      }
    }
    if (sources.empty())
      return;
    const Array &target = array(sources[0]->length);
    poison(target.view());
    if (judge(gpuferry_reduce(space_, GPUFERRY_SUM, keys.data(), keys.size(), target, nullptr), sources)) {
      REQUIRE(seed_in(target.view()) == seed);
      succeed();
    }
  }

  void accumulate() {
    Acknowledged *total = on(random_() % storm_worker_count, running_total);
    if (!total)
      return;
    const Array &source = array(total_length);
    write_values(source.view(), new_seed());
    for (uint64_t left = 1 + random_() % 3; left > 0; --left) {
      const auto id = static_cast<int64_t>(random_() % 8);
      Options options;
      options.raw.id = total->seed == 1 ? &id : nullptr;
      options.raw.id ? total->ids_begun |= 1U << id : ++total->additions_begun;
      if (!judge(gpuferry_accumulate(space_, total->ticket.text, source, options), {total}))
        return;
      options.raw.id ? total->ids_done |= 1U << id : ++total->additions_done;
      succeed();
    }
  }

  // A total is collected once, so it must hold every addition that was acknowledged before.
  void collect() {
    Acknowledged *total = on(seat_, running_total);
    if (total && !total->is_doomed && total->additions_done + total->ids_done > 0) {
      const Array &target = array(total_length);
      poison(target.view());
      const uint64_t least = total->additions_done + count_of(total->ids_done);
      uint64_t count = 0;
      total->is_doomed = true;
      const gpuferry_status status =
          gpuferry_collect(space_, total->ticket.text, 0, target, releasing, &count);
      REQUIRE((status != GPUFERRY_GONE || total->is_mortal));
      if (judge(status, {total})) {
        REQUIRE((seed_in(target.view()) & count_mask) == count);
        REQUIRE(count >= least);
        REQUIRE(count <= total->additions_begun + count_of(total->ids_begun));
        succeed();
      }
    } else if (total && !total->is_doomed && !one_in(4)) {
      return;
    }
    if (withdraw(total))
      shelve(running_total, random_() % 2, total_length,
             [&](const Options &options, gpuferry_ticket *ticket) {
               return judge(gpuferry_new_total(space_, nullptr, GPUFERRY_SUM, options, ticket));
             });
  }

  void release() {
    Acknowledged *entry = on(random_() % storm_worker_count, one_in(2) ? unnamed : published);
    if (entry && one_in(2) && withdraw(entry)) {
      const gpuferry_status status = gpuferry_describe(space_, entry->ticket.text, nullptr, nullptr, nullptr);
      REQUIRE_FALSE(judge(status, {entry}));
      succeed();
    }
  }

  // Whoever finds no queue makes it.
  bool judge_on_queue(gpuferry_status status) {
    if (status != GPUFERRY_NOT_FOUND)
      return judge(status, {}, GPUFERRY_TIMEOUT);
    judge(gpuferry_new_queue(space_, queue_name, storm_queue_capacity, Options().flags(GPUFERRY_NO_REPLACE),
                             nullptr),
          {}, GPUFERRY_EXISTS);
    return false;
  }

  void put_in_queue() {
    Ledger &book = ledger();
    if (book.last_queued + storm_worker_count >= book.queued.size())
      return;
    const uint64_t number = ++book.last_queued;
    book.queued[number].keeper_kills = static_cast<uint32_t>(keeper_kills_at_step_);
    const Array &source = array(some_length());
    write_values(source.view(), number);
    const Options options = device_ != GPUFERRY_HOST && one_in(2) ? resident() : Options();
    if (judge_on_queue(gpuferry_put(space_, queue_name, source, options))) {
      book.queued[number].is_put = true;
      succeed();
    }
  }

  void take_or_drop() { take_from_queue(!one_in(8)); }

  // A value counts as read just before its commit, which is the first moment at which it may leave.
  bool take_from_queue(bool commits) {
    gpuferry_prepared *handle = nullptr;
    if (!judge_on_queue(gpuferry_prepare_take(space_, queue_name, Options(), &handle)))
      return false;
    const Prepared take(handle);
    gpuferry_array described{};
    MUST(gpuferry_prepared_describe(take, &described, nullptr, nullptr));
    const Array &target = array(described.shape[0]);
    poison(target.view());
    if (!judge(gpuferry_prepared_fill(take, target, nullptr)) || !commits)
      return false;
    Queued &value = ledger().queued.at(seed_in(target.view()));
    value.was_read = true;
    if (!judge(gpuferry_prepared_commit(take)))
      return false;
    REQUIRE_FALSE(value.is_taken.exchange(true));
    succeed();
    return true;
  }

  size_t seat_;
  int32_t device_;
  std::mt19937_64 random_;
  // Done before this worker's last success in the space, and before this step.
  uint64_t keeper_kills_, keeper_kills_at_step_ = 0;
  uint64_t stager_kills_ = 0;
  WorkersBaseline baseline_;
  gpuferry_space *space_ = nullptr;
  std::map<uint64_t, Array> arrays_; // by length
  std::optional<Array> lent_;
  Owned allocated_, loan_;
  std::deque<std::pair<gpuferry_buffer *, uint64_t>> imports_;
};

StormWorker *worker = nullptr;

} // namespace

Ledger &ledger() {
  static Ledger &mapped_ledger = shared_in<Ledger>("ledger");
  return mapped_ledger;
}

void work_in_storm(size_t seat, int32_t device, uint64_t seed) {
  worker = new StormWorker(seat, device, seed);
  do {
    worker->step();
  } while (!ledger().is_over);
  worker->check_own_exports_and_end_imports();
}

void audit_storm_queue() { worker->audit_queue(); }

void settle_after_storm() { worker->settle(); }
