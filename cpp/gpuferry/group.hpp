// Collectives and messages among the processes of one machine. Part of gpuferry.hpp.
#pragma once

#include "space.hpp"

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace gpuferry {

/// As a sender: the oldest message of any rank.
inline constexpr int any_rank = GPUFERRY_ANY_RANK;
/// In an exchange: nobody, as at an edge.
inline constexpr int no_rank = GPUFERRY_NO_RANK;
/// For a gather: each rank's value stays a result of its own.
inline constexpr int no_axis = GPUFERRY_NO_AXIS;

/// The results of a group's call that was given `{}` for its target. A collective's last until this rank
/// begins the next. A message is received by the fill that succeeds, and otherwise stays.
class delivery {
public:
  delivery() noexcept = default;

  /// 0, 1, or after a gather with no axis one for each rank.
  std::size_t size() const noexcept { return gpuferry_delivery_count(get()); }
  /// Of a message, also one that went to a target. Otherwise no_rank.
  int sender() const noexcept { return sender_; }

  /// What a target needs. It has no ticket.
  description describe(std::size_t index = 0) const {
    const gpuferry_array array = described(index);
    if (array.type == GPUFERRY_TREE) {
      const tree unwanted(array);
      throw error(status::mismatch, "the result is a tree. Ask for it with describe_tree");
    }
    return {layout(array), array.device != host, {}};
  }
  /// The same for a tree, whose arrays have no data yet. An array is a tree of one node.
  tree describe_tree(std::size_t index = 0) const { return tree(described(index)); }

  /// It may be repeated after a failure.
  void fill(std::size_t index, const view<void> &target, const options &how = {}) {
    detail::check(gpuferry_delivery_fill(get(), index, detail::address(target.c_array()),
                                         detail::address(how.c_options_with(timeout_ms_))));
  }

  gpuferry_delivery *get() const noexcept { return handle_.get(); }

private:
  friend class group;
  struct closer {
    void operator()(gpuferry_delivery *handle) const noexcept { gpuferry_delivery_close(handle); }
  };

  gpuferry_array described(std::size_t index) const {
    gpuferry_array array{};
    detail::check(gpuferry_delivery_describe(get(), index, &array));
    return array;
  }

  std::unique_ptr<gpuferry_delivery, closer> handle_;
  int sender_ = no_rank;
  std::int64_t timeout_ms_ = -1;
};

/// This process's membership of a group. Sources and targets are views or trees, and a target may be its
/// call's source. `{}` stands for none: a result with no target is in the delivery.
///
/// A call with no timeout of its own has the join's. With neither, it waits without end.
class group {
public:
  /// Joins as `rank`, from 0 to `size` - 1, and waits for the others.
  group(const space &in, std::string_view name, int rank, int size, const options &how = {})
      : timeout_ms_(how.c_options_with(-1).timeout_ms) {
    gpuferry_group *handle = nullptr;
    detail::check(gpuferry_group_join(in.get(), detail::c_text(name).c_str(), rank, size,
                                      detail::address(timed(how)), &handle));
    handle_.reset(handle);
  }

  /// The left fold in the order of the ranks. `options().weights({w})` is this rank's weight.
  delivery all_reduce(op operation, const view<const void> &source, const view<void> &target,
                      const options &how = {}) const {
    return collective(gpuferry_group_all_reduce, how, static_cast<std::int32_t>(operation), given(source),
                      given(target));
  }
  delivery reduce(op operation, int root, const view<const void> &source, const view<void> &target,
                  const options &how = {}) const {
    return collective(gpuferry_group_reduce, how, static_cast<std::int32_t>(operation), root, given(source),
                      given(target));
  }
  delivery broadcast(int root, const view<const void> &source, const view<void> &target,
                     const options &how = {}) const {
    return collective(gpuferry_group_broadcast, how, root, given(source), given(target));
  }
  /// Joins the sources along `axis`. With no_axis there is no target, and a result for each rank.
  delivery all_gather(int axis, const view<const void> &source, const view<void> &target,
                      const options &how = {}) const {
    return collective(gpuferry_group_all_gather, how, axis, given(source), given(target));
  }
  delivery gather(int axis, int root, const view<const void> &source, const view<void> &target,
                  const options &how = {}) const {
    return collective(gpuferry_group_gather, how, axis, root, given(source), given(target));
  }
  /// The root has a source for each rank.
  delivery scatter(int root, const std::vector<view<const void>> &sources, const view<void> &target,
                   const options &how = {}) const {
    std::vector<gpuferry_array> arrays;
    arrays.reserve(sources.size());
    for (const view<const void> &source : sources)
      arrays.push_back(source.c_array());
    return collective(gpuferry_group_scatter, how, root, arrays.data(), arrays.size(), given(target));
  }
  void barrier(const options &how = {}) const {
    detail::check(gpuferry_group_barrier(get(), detail::address(timed(how))));
  }
  /// Takes the place of a collective that this rank can't make. It throws, and so does every rank's call.
  void refuse(status code, std::string_view reason, const options &how = {}) const {
    const std::string text(reason.substr(0, reason.find('\0')));
    detail::check(gpuferry_group_refuse(get(), static_cast<gpuferry_status>(code), text.c_str(),
                                        detail::address(timed(how))));
  }

  /// Sends a copy, and doesn't wait for the receiver.
  void send(const view<const void> &source, int to, std::int64_t tag = 0, const options &how = {}) const {
    detail::check(gpuferry_group_send(get(), given(source), to, tag, detail::address(timed(how))));
  }
  /// The oldest message with this tag from a rank, or from any_rank.
  delivery receive(int from, std::int64_t tag, const view<void> &target, const options &how = {}) const {
    return message(gpuferry_group_receive, how, from, tag, given(target));
  }
  /// Sends and receives, with no deadlock. Either rank may be no_rank.
  delivery exchange(const view<const void> &source, int to, int from, std::int64_t tag,
                    const view<void> &target, const options &how = {}) const {
    return message(gpuferry_group_exchange, how, given(source), to, from, tag, given(target));
  }

  /// A new group of the ranks that are left, in their old order: `g = g.shrink()`.
  [[nodiscard]] group shrink(const options &how = {}) const {
    gpuferry_group *handle = nullptr;
    detail::check(gpuferry_group_shrink(get(), detail::address(timed(how)), &handle));
    return {handle, timeout_ms_};
  }
  /// Waits for the copy that `return_early` left running, or makes the options' stream wait for it.
  void finish(const options &how = {}) const {
    detail::check(gpuferry_group_finish(get(), detail::address(timed(how))));
  }
  /// Leaves the group, as the destructor does.
  void close() noexcept { handle_.reset(); }

  int rank() const noexcept { return gpuferry_group_rank(get()); }
  int size() const noexcept { return gpuferry_group_size(get()); }
  explicit operator bool() const noexcept { return handle_ != nullptr; }
  gpuferry_group *get() const noexcept { return handle_.get(); }

private:
  struct closer {
    void operator()(gpuferry_group *handle) const noexcept { gpuferry_group_close(handle); }
  };

  // An array for one C call, or NULL for `{}`, which alone has no type.
  struct given {
    template <class T> explicit given(const view<T> &value) noexcept : array(value.c_array()) {}
    operator const gpuferry_array *() const noexcept { return array.type == 0 ? nullptr : &array; }
    gpuferry_array array;
  };

  group(gpuferry_group *handle, std::int64_t timeout_ms) noexcept
      : handle_(handle), timeout_ms_(timeout_ms) {}

  gpuferry_options timed(const options &how) const noexcept { return how.c_options_with(timeout_ms_); }

  delivery delivered(gpuferry_delivery *handle, int sender) const noexcept {
    delivery results;
    results.handle_.reset(handle);
    results.sender_ = sender;
    results.timeout_ms_ = timeout_ms_;
    return results;
  }
  template <class Call, class... Arguments>
  delivery collective(Call *call, const options &how, const Arguments &...arguments) const {
    gpuferry_delivery *handle = nullptr;
    detail::check(call(get(), arguments..., detail::address(timed(how)), &handle));
    return delivered(handle, no_rank);
  }
  template <class Call, class... Arguments>
  delivery message(Call *call, const options &how, const Arguments &...arguments) const {
    gpuferry_delivery *handle = nullptr;
    std::int32_t sender = no_rank;
    detail::check(call(get(), arguments..., detail::address(timed(how)), &sender, &handle));
    return delivered(handle, sender);
  }

  std::unique_ptr<gpuferry_group, closer> handle_;
  std::int64_t timeout_ms_;
};

} // namespace gpuferry
