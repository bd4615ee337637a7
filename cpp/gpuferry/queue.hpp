// Queues. Part of gpuferry.hpp.
#pragma once

#include "space.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

namespace gpuferry {

/// Hands each value to exactly one taker, oldest first. It owns nothing: `space::release(key())` ends the
/// queue, and the space must outlive this object.
///
/// `put` and the takes wait without end, unless their options have a timeout.
class queue {
public:
  static constexpr std::uint64_t unbounded = 0;

  /// The queue with this ticket or name. A name need not be there yet.
  queue(const space &in, std::string_view key) : space_(in.get()), key_(detail::c_text(key)) {}
  queue(space &&, std::string_view) = delete;

  /// Makes an empty queue. Its capacity counts the values that are being put or taken too.
  static queue make(const space &in, std::uint64_t capacity = unbounded, const options &how = {}) {
    return make_as(in, nullptr, capacity, how);
  }
  static queue make(const space &in, std::string_view name, std::uint64_t capacity = unbounded,
                    const options &how = {}) {
    return make_as(in, detail::c_text(name).c_str(), capacity, how);
  }

  /// For other processes. That of a queue which was just made is its ticket.
  const std::string &key() const noexcept { return key_; }

  /// Puts a copy of an array or a tree at the back. It throws `closed` if the queue is.
  void put(const view<const void> &source, const options &how = {}) const {
    detail::check(
        gpuferry_put(space_, key_.c_str(), detail::address(source.c_array()), detail::address(waiting(how))));
  }
  /// Takes the oldest value into `target`. It gives false once the queue is closed and has no more.
  [[nodiscard]] bool take(const view<void> &target, const options &how = {}) const {
    return has_value(gpuferry_take(space_, key_.c_str(), detail::address(target.c_array()),
                                   detail::address(waiting(how))));
  }
  /// The same with no target yet, and empty at the end. With no commit the value returns to the front.
  [[nodiscard]] prepared_read prepare_take(const options &how = {}) const {
    gpuferry_options raw = waiting(how);
    raw.flags |= GPUFERRY_TREES;
    gpuferry_prepared *handle = nullptr;
    return has_value(gpuferry_prepare_take(space_, key_.c_str(), &raw, &handle)) ? prepared_read(handle)
                                                                                 : prepared_read();
  }
  /// Makes further puts fail. What was put can still be taken.
  void close(const options &how = {}) const {
    detail::check(gpuferry_close_queue(space_, key_.c_str(), detail::address(how.c_options())));
  }

private:
  static queue make_as(const space &in, const char *name, std::uint64_t capacity, const options &how) {
    gpuferry_ticket ticket{};
    detail::check(gpuferry_new_queue(in.get(), name, capacity, detail::address(how.c_options()), &ticket));
    return {in, ticket.text};
  }
  static gpuferry_options waiting(const options &how) noexcept { return how.c_options_with(-1); }
  static bool has_value(gpuferry_status taken) {
    if (taken != GPUFERRY_CLOSED)
      detail::check(taken);
    return taken == GPUFERRY_OK;
  }

  gpuferry_space *space_;
  std::string key_;
};

/// A new space, which ends with all that it holds when this object does, or its process dies.
class temporary_space : public space {
public:
  temporary_space() : temporary_space(gpuferry_space_name{}) {}

  /// What other processes open it by.
  const std::string &name() const noexcept { return name_; }

private:
  explicit temporary_space(gpuferry_space_name &&made) : space(open_temporary(made)), name_(made.text) {}
  static detail::owner<gpuferry_space> open_temporary(gpuferry_space_name &name) {
    gpuferry_space *handle = nullptr;
    detail::check(gpuferry_open_temporary(&handle, &name));
    return detail::owner<gpuferry_space>(handle);
  }

  std::string name_;
};

} // namespace gpuferry
