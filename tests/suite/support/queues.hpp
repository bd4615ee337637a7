// The calls on queues in the forms that tests repeat.
#pragma once

#include "prepared.hpp"
#include "totals.hpp"

inline const Options patiently = Options().timeout(patience);

inline std::string new_queue(uint64_t capacity = 0, const Options &options = {}, const char *name = nullptr) {
  gpuferry_ticket ticket{};
  MUST(gpuferry_new_queue(space(), name, capacity, options, &ticket));
  return ticket.text;
}

inline void close_queue(const std::string &key) { MUST(gpuferry_close_queue(space(), key.c_str(), nullptr)); }

// It spoils the source afterwards.
inline gpuferry_status try_enqueue(const std::string &key, const Spec &spec, const Options &options = {}) {
  const Array source(spec, place());
  const gpuferry_status status = gpuferry_put(space(), key.c_str(), source.filled(), options);
  poison(source.view());
  return status;
}

inline void enqueue(const std::string &key, const Spec &spec, const Options &options = {}) {
  MUST(try_enqueue(key, spec, options));
}

inline gpuferry_status try_take(const std::string &key, const Spec &like, const Options &options = {}) {
  return gpuferry_take(space(), key.c_str(), Array(like, place()), options);
}

inline Prepared prepared_take(const std::string &key, const Options &options = {}) {
  gpuferry_prepared *handle = nullptr;
  MUST(gpuferry_prepare_take(space(), key.c_str(), options, &handle));
  return Prepared(handle);
}

inline Values dequeued(const std::string &key, Target target = {}, const Options &options = {}) {
  const Prepared take = prepared_take(key, options);
  Values values = take.values(target);
  MUST(gpuferry_prepared_commit(take));
  return values;
}

inline void expect_next(const std::string &key, const Spec &spec) {
  SAME(dequeued(key, {}, patiently), spec);
}

inline uint64_t depth_of(const std::string &ticket) { return listed(ticket).entry.depth; }

// The sum of a figure of `gpuferry ls --memory` over all places, such as "held_bytes".
inline uint64_t memory_figure(const std::string &name) {
  const Outcome listing = run_program(gpuferry_command({"ls", "--memory", "--json"}));
  REQUIRE(listing.status == 0);
  const std::string field = "\"" + name + "\":";
  uint64_t sum = 0;
  for (size_t at = listing.output.find(field); at != std::string::npos;
       at = listing.output.find(field, at + 1))
    sum += std::stoull(listing.output.substr(at + field.size()));
  return sum;
}
