// The ranks of a group, each a worker, and the calls that their tests repeat.
#pragma once

#include "suite.hpp"

#include <memory>

// The tests of groups keep their names in here.
namespace grouped {

// What a rank knows of itself.
struct Self {
  gpuferry_group *group = nullptr;
  int rank = 0, size = 0;
  int32_t device = GPUFERRY_HOST; // where it keeps its arrays
  uint32_t routes = 0;
};
inline Self self;

inline Options usual() { return Options().timeout(3 * patience).routes(self.routes); }

inline void join(const std::string &name, int rank, int size, int32_t device) {
  self = {nullptr, rank, size, device, 0};
  MUST(gpuferry_group_join(space(), name.c_str(), rank, size, usual(), &self.group));
}

inline void leave() {
  gpuferry_group_close(self.group);
  self.group = nullptr;
}

inline void shrink() {
  gpuferry_group *smaller = nullptr;
  MUST(gpuferry_group_shrink(self.group, usual(), &smaller));
  leave();
  self = {smaller, gpuferry_group_rank(smaller), gpuferry_group_size(smaller), self.device, self.routes};
}

inline void barrier() { MUST(gpuferry_group_barrier(self.group, usual())); }

// What a rank gives in a round that `like` stands for.
inline Spec of_rank(const Spec &like, int rank) { return like.seeded(like.seed * 256 + rank); }

inline std::vector<Values> of_all_ranks(const Spec &like) {
  std::vector<Values> all;
  all.reserve(self.size);
  for (int rank = 0; rank < self.size; ++rank)
    all.emplace_back(of_rank(like, rank));
  return all;
}

class Delivery {
public:
  Delivery() = default;
  Delivery(const Delivery &) = delete;
  Delivery &operator=(const Delivery &) = delete;
  ~Delivery() { gpuferry_delivery_close(handle_); }

  gpuferry_delivery **out() { return &handle_; }
  operator gpuferry_delivery *() const { return handle_; }

  Values values(size_t index = 0) const {
    gpuferry_array description{};
    MUST(gpuferry_delivery_describe(handle_, index, &description));
    const Array target(spec_of(description), self.device);
    MUST(gpuferry_delivery_fill(handle_, index, target, usual()));
    return target.values();
  }

private:
  gpuferry_delivery *handle_ = nullptr;
};

enum class Into { target, source, delivery };

// Gives the call's status, and checks the result if that is OK.
inline gpuferry_status try_all_reduce(const Spec &like, int32_t op, Into into, const Options &options) {
  const Values expected =
      plain_fold(op, options.raw.flags & (GPUFERRY_SATURATE | GPUFERRY_OMIT_NAN), of_all_ranks(like));
  const Array source(of_rank(like, self.rank), self.device), other(expected.spec, self.device);
  const Array &target = into == Into::source && expected.spec.type == like.type ? source : other;
  Delivery delivery;
  const gpuferry_array *given = into == Into::delivery ? nullptr : &target.view();
  const gpuferry_status status =
      gpuferry_group_all_reduce(self.group, op, source.filled(), given, options, delivery.out());
  if (status == GPUFERRY_OK) {
    INFO(op_name(op), " of ", like.text(), " on rank ", self.rank);
    SAME(given != nullptr ? target.values() : delivery.values(), expected);
    MUST(gpuferry_group_finish(self.group, nullptr));
  }
  return status;
}

inline void sum(const Spec &like) { MUST(try_all_reduce(like, GPUFERRY_SUM, Into::target, usual())); }

inline void send(const Spec &spec, int to, int64_t tag) {
  MUST(gpuferry_group_send(self.group, Array(spec, self.device).filled(), to, tag, usual()));
}

// Gives the sender.
inline int32_t receive(const Spec &expected, int from, int64_t tag) {
  const Array target(expected, self.device);
  int32_t sender = -9;
  MUST(gpuferry_group_receive(self.group, from, tag, target, usual(), &sender, nullptr));
  SAME(target.values(), expected);
  return sender;
}

// One of each way to fold on the host: by every rank, in slices, and in more pieces than a ring holds.
constexpr Spec tiny{GPUFERRY_F32, {5, 7}}, middling{GPUFERRY_F32, {301, 211}},
    in_pieces{GPUFERRY_F64, {2200, 1001}};

class Team {
public:
  // Every rank keeps its arrays at place().
  explicit Team(int size, const Environment &settings = {})
      : Team(std::vector<int32_t>(size, place()), settings) {}

  explicit Team(const std::vector<int32_t> &devices, const Environment &settings = {}) {
    for (const int32_t device : devices)
      add(device, settings);
    form();
  }

  Team() = default;
  void add(int32_t device, const Environment &settings = {}) {
    workers_.push_back(std::make_unique<Worker>(settings));
    devices_.push_back(device);
  }
  void form(const std::string &name = "team") {
    for (int rank = 0; rank < size(); ++rank)
      workers_[rank]->start(join, name, rank, size(), devices_[rank]);
    finish();
  }

  int size() const { return static_cast<int>(workers_.size()); }
  Worker &operator[](int rank) { return *workers_[rank]; }

  // The later ranks move up, as they do in a shrunk group.
  void kill(int rank) {
    workers_[rank]->kill();
    forget(rank);
  }
  void forget(int rank) {
    workers_.erase(workers_.begin() + rank);
    devices_.erase(devices_.begin() + rank);
  }

  template <class Result, class... Parameters>
  void start(Result (*function)(Parameters...), const std::decay_t<Parameters> &...arguments) {
    for (const auto &worker : workers_)
      worker->start(function, arguments...);
  }
  void finish() {
    for (const auto &worker : workers_)
      worker->finish();
  }
  // Every rank runs it, all at once.
  template <class... Parameters>
  void run(void (*function)(Parameters...), const std::decay_t<Parameters> &...arguments) {
    start(function, arguments...);
    finish();
  }

private:
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<int32_t> devices_;
};

inline std::string listing() {
  std::string text = run_program(gpuferry_command({"ls"})).output;
  for (size_t at = 0; (at = text.find("  ", at)) != std::string::npos;)
    text.erase(at, 1);
  return text;
}

class Wait {
public:
  Wait() { MUST(gpuferry_wait_open(5, &handle_)); }
  Wait(const Wait &) = delete;
  Wait &operator=(const Wait &) = delete;
  ~Wait() { gpuferry_wait_close(handle_); }

  Options in(Options options) const {
    options.raw.wait = handle_;
    return options;
  }

  // Resumes the call until it ends.
  gpuferry_status outlast(const std::function<gpuferry_status(const Options &)> &call,
                          const Options &options = usual()) {
    gpuferry_status status = GPUFERRY_PENDING;
    while ((status = call(in(options))) == GPUFERRY_PENDING)
      ++pauses;
    return status;
  }

  int pauses = 0;

private:
  gpuferry_wait *handle_ = nullptr;
};

} // namespace grouped
