// Reads whose target is made once the result's shape is known. Part of gpuferry.hpp.
#pragma once

#include "arguments.hpp"
#include "listing.hpp"
#include "view.hpp"

#include <cstdint>

namespace gpuferry {

/// A read, reduction, concatenation, collect or take whose sources are found and held. Describe it, fill a
/// target, and commit. Destroying it with no commit leaves the space as it was.
///
/// A prepared collect keeps its total sealed, so additions wait for it.
class prepared_read {
public:
  prepared_read() noexcept = default;

  /// What a target needs, and the first key's ticket.
  description describe() const {
    gpuferry_array array{};
    gpuferry_ticket ticket{};
    detail::check(gpuferry_prepared_describe(get(), &array, &ticket, nullptr));
    if (array.type == GPUFERRY_TREE) {
      const tree unwanted(array);
      throw error(status::mismatch, "the result is a tree. Ask for it with describe_tree");
    }
    return {layout(array), array.device != host, ticket.text};
  }
  /// The same for a tree, whose arrays have no data yet. An array is a tree of one node.
  tree describe_tree() const {
    gpuferry_array array{};
    detail::check(gpuferry_prepared_describe(get(), &array, nullptr, nullptr));
    return tree(array);
  }
  /// A total's additions, else the number of keys.
  std::uint64_t count() const {
    std::uint64_t found = 0;
    detail::check(gpuferry_prepared_describe(get(), nullptr, nullptr, &found));
    return found;
  }

  /// It may be repeated, also after a failure. Of the options, only the stream counts.
  void fill(const view<void> &target, const options &how = {}) {
    detail::check(
        gpuferry_prepared_fill(get(), detail::address(target.c_array()), detail::address(how.c_options())));
  }
  /// Packs ranges of the export end to end into `target`. Only after `prepare_read`.
  void fill_ranges(const range_list &ranges, const view<void> &target, const options &how = {}) {
    detail::check(gpuferry_prepared_fill_ranges(get(), ranges.data(), ranges.size(),
                                                detail::address(target.c_array()),
                                                detail::address(how.c_options())));
  }

  /// After a fill: ends the hold, empties a total, and releases if it was prepared with `release()`.
  void commit() { detail::check(gpuferry_prepared_commit(get())); }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  gpuferry_prepared *get() const noexcept { return handle_.get(); }

private:
  friend class queue;
  friend class space;

  explicit prepared_read(gpuferry_prepared *handle) noexcept : handle_(handle) {}

  detail::owner<gpuferry_prepared> handle_;
};

} // namespace gpuferry
