// What a space says of its exports and totals. Part of gpuferry.hpp.
#pragma once

#include "arguments.hpp"
#include "view.hpp"

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace gpuferry {

/// What a read, reduce, concat or collect would give.
struct description : layout {
  bool from_gpu;      ///< whether any source came from a GPU
  std::string ticket; ///< the first key's; empty from `describe_reduce` and `describe_concat`
};

struct total_facts {
  gpuferry::op op;
  std::uint64_t count; ///< of additions so far
  std::uint32_t partials;
  std::uint64_t size_bytes; ///< of all its partials
};

struct queue_facts {
  std::uint64_t depth;    ///< its values, with those that are being taken
  std::uint64_t capacity; ///< 0 if it is unbounded
  bool closed;
};

/// One export, one total with the layout that collecting it would give, or one queue with that of its bytes.
/// Its text belongs to its listing.
struct entry : layout {
  std::string_view ticket;
  std::string_view name;     ///< empty if unnamed
  std::string_view place;    ///< "host", or a GPU's UUID
  std::string_view exporter; ///< the program's name
  std::int64_t exporter_pid;
  std::chrono::milliseconds age;
  gpuferry::lifetime lifetime;
  bool from_gpu;
  bool writable;
  std::optional<total_facts> total;   ///< empty unless it is one
  std::optional<queue_facts> queue{}; ///< empty unless it is one
};

/// A snapshot of a space's exports and totals, oldest first.
class listing {
public:
  auto begin() const noexcept { return entries_.begin(); }
  auto end() const noexcept { return entries_.end(); }
  std::size_t size() const noexcept { return entries_.size(); }
  bool empty() const noexcept { return entries_.empty(); }
  const entry &operator[](std::size_t index) const noexcept { return entries_[index]; }

private:
  friend class space;

  explicit listing(gpuferry_listing *handle) : handle_(handle) {
    entries_.reserve(gpuferry_listing_count(handle));
    while (const gpuferry_entry *raw = gpuferry_listing_entry(handle, entries_.size()))
      entries_.push_back({layout(raw->array), raw->ticket, raw->name ? raw->name : "", raw->place,
                          raw->exporter, raw->exporter_pid, std::chrono::milliseconds(raw->age_ms),
                          static_cast<lifetime>(raw->lifetime), raw->array.device != host,
                          (raw->flags & GPUFERRY_WRITABLE) != 0, total_of(*raw), queue_of(*raw)});
  }
  static std::optional<total_facts> total_of(const gpuferry_entry &raw) noexcept {
    if (raw.op == 0)
      return std::nullopt;
    return total_facts{static_cast<op>(raw.op), raw.count, raw.partials, raw.size_bytes};
  }
  static std::optional<queue_facts> queue_of(const gpuferry_entry &raw) noexcept {
    if (raw.queue == 0)
      return std::nullopt;
    return queue_facts{raw.depth, raw.capacity, raw.queue == GPUFERRY_QUEUE_CLOSED};
  }

  detail::owner<gpuferry_listing> handle_;
  std::vector<entry> entries_;
};

} // namespace gpuferry
