// pause_storm.hpp: a worker that sends and takes numbered parcels, and enters each outcome in the ledger.
#include "fickle_caller.hpp"
#include "pause_storm.hpp"
#include "prepared.hpp"

#include <deque>

namespace pauses {
namespace {

// Arrays that share a block, and one that has a block to itself.
constexpr std::array<uint64_t, mailbox_count> mailbox_lengths = {509, 509, 12007, 4 * MiB / 8 + 1};

// Every element of an addition counts 1 in its low bits, and one element also holds the parcel's number above
// them. No other addition uses that element until this one has arrived. So a total tells which it is made of.
constexpr uint64_t count_bits = 24, elements_per_worker = 512,
                   addition_length = elements_per_worker * worker_count;

uint64_t seed_for(uint64_t parcel) { return parcel << count_bits | 1; }

// An export or a release that was sent takes effect, or not, whether or not its caller still listens.
Fate fate_of_export(const Ending &ending) {
  const bool is_open = ending.status == GPUFERRY_PENDING || ending.timed_out_saying("may still take effect");
  return ending.is_ok() ? Fate::sent : is_open ? Fate::maybe_sent : Fate::not_sent;
}

// Only an addition that is queued behind GPU work can be in doubt, and only if the keeper fell silent.
Fate fate_of_addition(const Ending &ending, bool is_queued) {
  const bool is_open = (ending.status == GPUFERRY_PENDING && ending.met_silence) ||
                       ending.timed_out_saying("may still take effect");
  return ending.is_ok() ? Fate::sent : is_open && is_queued ? Fate::maybe_sent : Fate::not_sent;
}

bool has_filled_target(const Ending &ending) {
  return ending.is_ok() || ending.timed_out_saying("may still be released");
}

// A call follows all that earlier ones left undone, so nothing of this worker's is under way afterwards.
void await_backlog() { release("nothing"); }

void record_arrival(uint64_t number, bool is_addition, const Ending &ending) {
  if (number == 0 || number > ledger().last_parcel || ledger().parcels.at(number).is_addition != is_addition)
    FAIL("parcel " << number << " arrived, which nobody sent there");
  Parcel &parcel = ledger().parcels[number];
  const std::string kind = is_addition ? "addition " : "export ";
  if (parcel.fate == Fate::not_sent)
    FAIL(kind << number << " arrived, though its call failed or was given up");
  if (!ending.is_ok())
    parcel.has_maybe_arrived = true;
  else if (++parcel.arrivals > 1)
    FAIL(kind << number << " arrived twice");
}

class Courier {
public:
  Courier(size_t seat, int32_t device, uint64_t seed)
      : seat_(seat), device_(device), random_(seed), caller_(seat, random_), baseline_(device) {}

  void step() {
    Ledger::Seat &seat = ledger().seats[seat_];
    const auto step = static_cast<Step>(one_in(5) ? uint64_t{adding} : random_() % step_count);
    seat.step = step;
    // The large mailbox is slow, so it is seldom used.
    const size_t mailbox = one_in(30) ? mailbox_count - 1 : random_() % (mailbox_count - 1);
    const bool succeeded = step == putting       ? put_in_queue()
                           : step == taking      ? take_from_queue()
                           : step == adding_once ? add_with_id()
                           : step == adding      ? add(random_() % total_count)
                           : step == collecting
                               ? collect(random_() % total_count, one_in(4) ? random_() % 5 : 0)
                           : step <= lending ? send(step, mailbox)
                                             : take(step, mailbox);
    ledger().successes[step] += succeeded;
    while (!imports_.empty() && imports_.front().last_step <= seat.steps)
      close_oldest_import();
    ++seat.steps;
  }

  void come_to_rest() {
    caller_.calm_down();
    while (!imports_.empty())
      close_oldest_import();
    await_backlog();
  }

  void take_the_rest() {
    for (size_t mailbox = 0; mailbox < mailbox_count; ++mailbox)
      take(reading, mailbox);
    for (size_t total = 0; total < total_count; ++total)
      collect(total, 0);
    while (take_from_queue()) {
    }
    // No room was lost.
    for (uint64_t count = 0; count < queue_capacity; ++count)
      REQUIRE(put_in_queue());
    for (uint64_t count = 0; count < queue_capacity; ++count)
      REQUIRE(take_from_queue());
    const Array &sum = array(mailbox_lengths[0]);
    MUST(gpuferry_collect(space(), id_total_name, 0, sum, nullptr, nullptr));
    REQUIRE(seed_in(sum.view()) == ledger().last_id);
  }

  void close_buffers() {
    for (auto &[purpose, buffer] : buffers_) {
      MUST(gpuferry_reclaim(buffer, Options().timeout(patience)));
      MUST(buffer.close());
    }
  }

  const WorkersBaseline &baseline() const { return baseline_; }

private:
  struct Import {
    Buffer buffer;
    uint64_t seed, last_step;
  };

  bool one_in(uint64_t count) { return random_() % count == 0; }
  const Array &array(uint64_t length) {
    return arrays_.try_emplace(length, spec_for(length), device_).first->second;
  }

  // 0 if the ledger is full.
  static uint64_t new_parcel(bool is_addition) {
    Ledger &book = ledger();
    if (book.last_parcel + worker_count >= book.parcels.size())
      return 0;
    const uint64_t number = ++book.last_parcel;
    book.parcels[number].is_addition = is_addition;
    return number;
  }

  // Half of a GPU's calls come behind unfinished work, which takes them along other paths.
  bool maybe_queue_work() {
    if (device_ == GPUFERRY_HOST || one_in(2))
      return false;
    const Array &busy = array(MiB / 8);
    const OnDevice current(device_);
    for (int piece = 0; piece < 8; ++piece)
      cu::driver().cuMemsetD8Async(cu::address(busy.data()), 0, MiB, nullptr);
    return true;
  }

  bool send(Step step, size_t mailbox) {
    Ledger::Mailbox &box = ledger().mailboxes[mailbox];
    if (box.seems_full && !one_in(8))
      return false;
    const Buffer *buffer = step == exporting ? nullptr : reclaimed_buffer(step, mailbox);
    const uint64_t number = step == exporting || buffer ? new_parcel(false) : 0;
    if (number == 0)
      return false;
    const gpuferry_array source = buffer ? buffer->view() : array(mailbox_lengths[mailbox]).view();
    write_values(source, seed_for(number));
    maybe_queue_work();
    const std::string name = mailbox_name(mailbox);
    // Half of a GPU's exports stay on it, however small.
    const uint32_t routes = device_ != GPUFERRY_HOST && !buffer && one_in(2) ? resident().raw.routes : 0;
    const Ending ending = caller_.call(
        [&](const Options &options) {
          return buffer ? gpuferry_publish(*buffer, name.c_str(), options, nullptr)
                        : gpuferry_export(space(), name.c_str(), &source, options, nullptr);
        },
        Options().flags(GPUFERRY_NO_REPLACE).routes(routes), {GPUFERRY_OK, GPUFERRY_EXISTS});
    ledger().parcels[number].fate = fate_of_export(ending);
    box.seems_full = ending.is_ok() || ending.status == GPUFERRY_EXISTS;
    // The next value goes to the same memory at once, while a reader may have the one that was given up.
    if (ending.status == GPUFERRY_PENDING)
      return send(step, mailbox);
    return ending.is_ok();
  }

  // The buffer that this worker publishes in a mailbox, if it can be written to now.
  const Buffer *reclaimed_buffer(Step step, size_t mailbox) {
    if (step == lending &&
        (!has_loans || backend() != Backend::sim || device_ == GPUFERRY_HOST || mailbox > 0))
      return nullptr;
    if (const auto found = buffers_.find({step, mailbox}); found != buffers_.end()) {
      const auto reclaim = [&](const Options &options) { return gpuferry_reclaim(found->second, options); };
      return caller_.call(reclaim, {}, {GPUFERRY_TIMEOUT}).is_ok() ? &found->second : nullptr;
    }
    const Spec spec = spec_for(mailbox_lengths[mailbox]);
    if (step == lending && !lent_)
      lent_.emplace(spec, device_);
    const gpuferry_array like = spec.at(nullptr, device_);
    gpuferry_buffer *made = nullptr;
    const Ending ending = caller_.call([&](const Options &options) {
      return step == lending ? gpuferry_lend(space(), *lent_, options, &made)
                             : gpuferry_alloc(space(), &like, options, &made);
    });
    return ending.is_ok() ? &buffers_.emplace(std::pair(step, mailbox), Buffer(made)).first->second : nullptr;
  }

  bool take(Step step, size_t mailbox) {
    Ledger::Mailbox &box = ledger().mailboxes[mailbox];
    if (box.has_reader.exchange(true))
      return false;
    const std::string name = mailbox_name(mailbox);
    uint64_t seed = 0;
    const Ending ending =
        step == importing ? import(name, seed) : read(step, name, array(mailbox_lengths[mailbox]), seed);
    // A last step that timed out is still under way, and the next reader must not get there first.
    if (ending.met_silence && ending.had_timeout)
      await_backlog();
    if (step == importing && ending.timed_out_saying("may still be released")) {
      ++ledger().unseen_parcels;
    } else if (has_filled_target(ending)) {
      REQUIRE(seed == seed_for(seed >> count_bits));
      record_arrival(seed >> count_bits, false, ending);
      box.seems_full = false;
    }
    box.has_reader = false;
    return ending.is_ok();
  }

  Ending read(Step step, const std::string &name, const Array &target, uint64_t &seed) {
    const char *const key = name.c_str();
    const auto prepare = [&](const Options &options, gpuferry_prepared **out) {
      return gpuferry_prepare_read(space(), key, options, out);
    };
    const auto at_once = [&](const Options &options) {
      return step == summing ? gpuferry_reduce(space(), GPUFERRY_SUM, &key, 1, target, options)
                             : gpuferry_read(space(), key, target, options);
    };
    poison(target.view());
    maybe_queue_work();
    const Excuses excuses{GPUFERRY_NOT_FOUND};
    Found found;
    Ending ending = step == preparing         ? in_stages(prepare, target, releasing, excuses, found)
                    : step == releasing_later ? in_stages(prepare, target, {}, excuses, found)
                                              : caller_.call(at_once, releasing, excuses);
    if (!has_filled_target(ending))
      return ending;
    seed = seed_in(target.view());
    // A release can be repeated until it is heard.
    if (step == releasing_later)
      do {
        ending = caller_.call([&](const Options &options) {
          return gpuferry_release_with(space(), found.ticket.text, options);
        });
      } while (!ending.is_ok());
    return ending;
  }

  struct Found {
    gpuferry_ticket ticket{};
    uint64_t count = 0;
  };

  // Ctrl-C drops a prepared read, before or after it has filled its target.
  Ending in_stages(const std::function<gpuferry_status(const Options &, gpuferry_prepared **)> &prepare,
                   const Array &target, const Options &options, Excuses excuses, Found &found) {
    gpuferry_prepared *handle = nullptr;
    Ending ending = caller_.call([&](const Options &own) { return prepare(own, &handle); }, options, excuses);
    if (!ending.is_ok())
      return ending;
    const Prepared prepared(handle);
    MUST(gpuferry_prepared_describe(prepared, nullptr, &found.ticket, &found.count));
    if (!one_in(2) || !caller_.is_interrupted()) {
      MUST(gpuferry_prepared_fill(prepared, target, nullptr));
      if (!caller_.is_interrupted())
        return caller_.follow_up([&] { return gpuferry_prepared_commit(prepared); });
    }
    ++ledger().setbacks[dropped];
    ending.status = GPUFERRY_PENDING;
    return ending;
  }

  // An import is kept for a few steps, in which its owner must leave it alone.
  Ending import(const std::string &name, uint64_t &seed) {
    gpuferry_buffer *buffer = nullptr;
    Ending ending = caller_.call(
        [&](const Options &options) {
          return gpuferry_import(space(), name.c_str(), device_, options, &buffer);
        },
        releasing, {GPUFERRY_NOT_FOUND});
    if (ending.is_ok()) {
      seed = seed_of(buffer);
      imports_.push_back({Buffer(buffer), seed, ledger().seats[seat_].steps + random_() % 8});
    }
    return ending;
  }

  void close_oldest_import() {
    REQUIRE(seed_of(imports_.front().buffer) == imports_.front().seed);
    MUST(imports_.front().buffer.close());
    imports_.pop_front();
  }

  bool add(size_t total) {
    const size_t element = next_element_++ % elements_per_worker;
    const Parcel &former = ledger().parcels[additions_[element]];
    const bool is_free = additions_[element] == 0 || former.fate == Fate::not_sent || former.arrivals > 0;
    const uint64_t number = is_free ? new_parcel(true) : 0;
    if (number == 0)
      return false;
    additions_[element] = number;
    std::vector<uint64_t> elements(addition_length, 1);
    elements[seat_ * elements_per_worker + element] = seed_for(number);
    const Array &source = array(addition_length);
    const auto *bytes = reinterpret_cast<const uint8_t *>(elements.data());
    upload(source.view(), {spec_for(addition_length), {bytes, bytes + addition_length * sizeof(uint64_t)}});
    const bool is_queued = maybe_queue_work();
    const std::string name = total_name(total);
    const Ending ending = caller_.call(
        [&](const Options &options) { return gpuferry_accumulate(space(), name.c_str(), source, options); });
    ledger().parcels[number].fate = fate_of_addition(ending, is_queued);
    return ending.is_ok();
  }

  // A put is never in doubt.
  bool put_in_queue() {
    const uint64_t number = new_parcel(false);
    if (number == 0)
      return false;
    const Array &source = array(mailbox_lengths[2]);
    write_values(source.view(), seed_for(number));
    maybe_queue_work();
    const auto at_once = [&](const Options &options) {
      return gpuferry_put(space(), queue_name, source, options);
    };
    const Options routes = device_ != GPUFERRY_HOST && one_in(2) ? resident() : Options();
    const bool is_put = caller_.call(at_once, routes, {GPUFERRY_TIMEOUT}).is_ok();
    ledger().parcels[number].fate = is_put ? Fate::sent : Fate::not_sent;
    return is_put;
  }

  bool take_from_queue() {
    const Array &target = array(mailbox_lengths[2]);
    const auto prepare = [&](const Options &options, gpuferry_prepared **out) {
      return gpuferry_prepare_take(space(), queue_name, options, out);
    };
    const auto at_once = [&](const Options &options) {
      return gpuferry_take(space(), queue_name, target, options);
    };
    poison(target.view());
    maybe_queue_work();
    Found found;
    const Excuses excuses{GPUFERRY_TIMEOUT};
    const Ending ending =
        one_in(2) ? in_stages(prepare, target, {}, excuses, found) : caller_.call(at_once, {}, excuses);
    if (ending.is_ok())
      record_arrival(seed_in(target.view()) >> count_bits, false, ending);
    return ending.is_ok();
  }

  // An id is repeated until it is heard, and then any worker's may be repeated for no reason.
  bool add_with_id() {
    const Array &source = array(mailbox_lengths[0]);
    write_values(source.view(), 1);
    const auto is_added = [&](int64_t id) {
      Options with_id;
      with_id.raw.id = &id;
      maybe_queue_work();
      const auto at_once = [&](const Options &options) {
        return gpuferry_accumulate(space(), id_total_name, source, options);
      };
      return caller_.call(at_once, with_id).is_ok();
    };
    const int64_t id = ++ledger().last_id;
    while (!is_added(id)) {
    }
    return is_added(std::max<int64_t>(1, id - static_cast<int64_t>(random_() % 4)));
  }

  // Collectors need not take turns: the keeper sees to that.
  bool collect(size_t total, uint64_t expected) {
    const std::string name = total_name(total);
    const Array &target = array(addition_length);
    Found found;
    const auto prepare = [&](const Options &options, gpuferry_prepared **out) {
      return gpuferry_prepare_collect(space(), name.c_str(), expected, options, out);
    };
    const auto at_once = [&](const Options &options) {
      return gpuferry_collect(space(), name.c_str(), expected, target, options, &found.count);
    };
    poison(target.view());
    maybe_queue_work();
    const Excuses excuses =
        expected == 0 ? Excuses{GPUFERRY_NOT_FOUND} : Excuses{GPUFERRY_TIMEOUT, GPUFERRY_MISMATCH};
    const Ending ending =
        one_in(2) ? in_stages(prepare, target, {}, excuses, found) : caller_.call(at_once, {}, excuses);
    if (!has_filled_target(ending))
      return false;
    const uint64_t count = record_additions(download(target.view()), ending);
    REQUIRE((count == found.count || !ending.is_ok()));
    REQUIRE((count == expected || expected == 0));
    return ending.is_ok();
  }

  // Gives their number.
  static uint64_t record_additions(const Values &total, const Ending &ending) {
    const auto *elements = reinterpret_cast<const uint64_t *>(total.bytes.data());
    const auto count = static_cast<uint64_t>(std::count_if(
        elements, elements + addition_length, [](uint64_t element) { return element >> count_bits != 0; }));
    for (uint64_t index = 0; index < addition_length; ++index)
      if (elements[index] % (uint64_t{1} << count_bits) != count)
        FAIL("a total of " << count << " different additions is wrong in element " << index);
    for (uint64_t index = 0; index < addition_length; ++index)
      if (const uint64_t number = elements[index] >> count_bits; number != 0)
        record_arrival(number, true, ending);
    return count;
  }

  size_t seat_;
  int32_t device_;
  std::mt19937_64 random_;
  FickleCaller caller_;
  WorkersBaseline baseline_;
  std::map<uint64_t, Array> arrays_; // by length
  std::optional<Array> lent_;
  std::map<std::pair<Step, size_t>, Buffer> buffers_; // by how they are sent, and to which mailbox
  std::deque<Import> imports_;
  std::array<uint64_t, elements_per_worker> additions_{}; // the last parcel to use each element
  size_t next_element_ = 0;
};

Courier *courier = nullptr;

} // namespace

Ledger &ledger() {
  static Ledger &mapped_ledger = shared_in<Ledger>("ledger");
  return mapped_ledger;
}

void take_seat(size_t seat, int32_t device, uint64_t seed) {
  survive_interrupts();
  ledger();
  courier = new Courier(seat, device, seed);
}

void work() {
  while (!ledger().is_over)
    courier->step();
  courier->come_to_rest();
}

void take_the_rest() { courier->take_the_rest(); }

void close_buffers() { courier->close_buffers(); }

void leave_the_space() { close_space(); }

void check_nothing_is_left() { courier->baseline().await_return(); }

} // namespace pauses
