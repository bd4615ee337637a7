// Options, lists of keys and ranges, and how handles are passed and closed. Part of gpuferry.hpp.
#pragma once

#include "error.hpp"
#include "pausable_wait.hpp"
#include "tree.hpp"

#include <chrono>
#include <cmath>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

namespace gpuferry {

/// Tickets or names, from `{a, b}` or any range of strings. It is only ever a parameter.
class key_list {
public:
  key_list(std::initializer_list<std::string_view> keys) { assign(keys); }
  template <class Range, detail::require<std::is_convertible_v<detail::item_t<Range>, std::string_view>> = 0>
  key_list(Range &&keys) {
    assign(keys);
  }
  key_list(const key_list &) = delete;
  key_list &operator=(const key_list &) = delete;

  const char *const *data() const noexcept { return pointers_.data(); }
  std::size_t size() const noexcept { return pointers_.size(); }

private:
  template <class Range> void assign(Range &keys) {
    for (const auto &key : keys)
      texts_.push_back(detail::c_text(key));
    pointers_.reserve(texts_.size());
    for (const std::string &text : texts_)
      pointers_.push_back(text.c_str());
  }

  std::vector<std::string> texts_;
  std::vector<const char *> pointers_;
};

/// The indices along one axis: `{first, count, step}`. A negative count takes them all.
using slice = gpuferry_slice;

/// The options of one call: `options().timeout(5s).release()`. A duration alone stands for its timeout.
class options {
public:
  options() = default;
  template <class Rep, class Period> options(std::chrono::duration<Rep, Period> limit) { timeout(limit); }

  /// How long to wait for names, readers or additions, rounded up to a millisecond. The default is not to
  /// wait, and so is a negative time, such as what remains of a deadline that has passed.
  template <class Rep, class Period> options &timeout(std::chrono::duration<Rep, Period> limit) {
    const double ms = std::ceil(std::chrono::duration<double, std::milli>(limit).count());
    if (std::isnan(ms))
      throw error(status::invalid_argument, "a timeout is NaN; pass gpuferry::forever to wait without end");
    raw_.timeout_ms = ms >= static_cast<double>(forever.count()) ? -1 : ms > 0 ? std::llround(ms) : 0;
    has_timeout_ = true;
    return *this;
  }
  /// The cudaStream_t or CUstream that last used the caller's array. The default is all work in its context.
  options &stream(void *handle) noexcept {
    raw_.stream = handle;
    return *this;
  }
  /// Allows only these routes.
  options &routes(route allowed) noexcept {
    raw_.routes = static_cast<std::uint32_t>(allowed);
    return *this;
  }
  /// When an export ends if nobody releases it. The default is `kept` with a name, and else `space`.
  options &lifetime(gpuferry::lifetime value) noexcept {
    raw_.lifetime = static_cast<std::int32_t>(value);
    return *this;
  }
  /// Waits until the name points to a newer ticket than this. Empty text means any ticket.
  options &after(std::string_view ticket) {
    after_ = detail::c_text(ticket);
    return *this;
  }
  /// Lets the call pause while it waits for another process. The wait must outlive the call.
  options &wait(pausable_wait &with) noexcept {
    raw_.wait = with.get();
    return *this;
  }
  /// Releases the tickets that were read, if the call succeeds.
  options &release(bool on = true) noexcept { return flag(GPUFERRY_RELEASE, on); }
  /// Integers saturate instead of wrapping. A total takes this when it is made.
  options &saturate(bool on = true) noexcept { return flag(GPUFERRY_SATURATE, on); }
  /// Min and max leave out NaN. A total takes this when it is made.
  options &omit_nan(bool on = true) noexcept { return flag(GPUFERRY_OMIT_NAN, on); }
  /// Lets importers write to an allocated buffer. They order their own access.
  options &writable(bool on = true) noexcept { return flag(GPUFERRY_WRITABLE, on); }
  /// Refuses a name that is in use.
  options &no_replace(bool on = true) noexcept { return flag(GPUFERRY_NO_REPLACE, on); }
  /// Lets row-major and column-major arrays mix. Element (i,j,k) stays element (i,j,k).
  options &any_order(bool on = true) noexcept { return flag(GPUFERRY_ANY_ORDER, on); }
  /// A group's collective may return while its last copy runs, ahead of the caller's later work. The target
  /// must last until the group's next call has succeeded, or `finish`.
  options &return_early(bool on = true) noexcept { return flag(GPUFERRY_RETURN_EARLY, on); }

  /// For a sum or a mean: one for each key, or for an addition just one.
  options &weights(std::vector<double> each) {
    if (each.empty())
      throw error(status::invalid_argument, "the list of weights is empty");
    weights_ = std::move(each);
    return *this;
  }
  /// For an addition: it is counted once, however often any process makes it.
  options &id(std::int64_t value) noexcept {
    id_ = value;
    return *this;
  }
  /// For a reduction or a new total: a wider type to fold in and to give.
  options &type(dtype wider) noexcept {
    raw_.type = static_cast<std::int32_t>(wider);
    return *this;
  }
  /// For op::by_branch: a tree whose leaves are text, such as "sum". It must outlive the call.
  options &operations(const tree &names) noexcept {
    raw_.operations = names.get();
    return *this;
  }
  /// Reads or imports only this branch. Positions in a list are written in digits.
  options &path(const key_list &keys) {
    path_ = std::make_shared<const key_list>(
        std::vector<std::string_view>(keys.data(), keys.data() + keys.size()));
    return *this;
  }
  /// Reads or imports only this box of an array. Further axes are taken whole.
  options &part(std::vector<slice> slices) noexcept {
    part_ = std::move(slices);
    return *this;
  }
  /// Folds arrays into a larger one. `at` has each key's first indices, one key after another.
  options &tiles(std::vector<std::uint64_t> at, std::vector<std::uint64_t> shape = {}) noexcept {
    at_ = std::move(at);
    shape_ = std::move(shape);
    return *this;
  }

  /// For calls to the C API. The result points into this object.
  gpuferry_options c_options() const noexcept {
    gpuferry_options raw = raw_;
    raw.struct_size = sizeof raw;
    raw.after = after_.empty() ? nullptr : after_.c_str();
    raw.id = id_ ? &*id_ : nullptr;
    point_to(weights_, raw.weights, raw.weight_count);
    point_to(part_, raw.part, raw.part_length);
    point_to(at_, raw.at, raw.at_length);
    point_to(shape_, raw.shape, raw.shape_length);
    if (path_)
      point_to(*path_, raw.path, raw.path_length);
    return raw;
  }

private:
  friend class delivery;
  friend class group;
  friend class queue;

  gpuferry_options c_options_with(std::int64_t default_timeout_ms) const noexcept {
    gpuferry_options raw = c_options();
    raw.timeout_ms = has_timeout_ ? raw.timeout_ms : default_timeout_ms;
    return raw;
  }
  template <class List, class Pointer>
  static void point_to(const List &list, Pointer &data, std::size_t &length) noexcept {
    length = list.size();
    data = length == 0 ? nullptr : list.data();
  }
  options &flag(std::uint32_t bit, bool on) noexcept {
    raw_.flags = on ? raw_.flags | bit : raw_.flags & ~bit;
    return *this;
  }

  gpuferry_options raw_{};
  bool has_timeout_ = false;
  std::optional<std::int64_t> id_;
  std::string after_;
  std::vector<double> weights_;
  std::shared_ptr<const key_list> path_;
  std::vector<slice> part_;
  std::vector<std::uint64_t> at_, shape_;
};

/// Bytes within an array: `{offset_bytes, size_bytes}`.
using range = gpuferry_range;

/// Ranges, from `{{0, 8}, {64, 8}}` or a contiguous container. It owns nothing, and is only ever a parameter.
class range_list {
public:
  range_list(std::initializer_list<range> ranges) noexcept : data_(std::data(ranges)), size_(ranges.size()) {}
  template <class Ranges,
            detail::require<std::is_same_v<const detail::data_t<const Ranges>, const range>> = 0>
  range_list(const Ranges &ranges) noexcept : data_(std::data(ranges)), size_(std::size(ranges)) {}
  range_list(const range_list &) = delete;
  range_list &operator=(const range_list &) = delete;

  const range *data() const noexcept { return data_; }
  std::size_t size() const noexcept { return size_; }

private:
  const range *data_;
  std::size_t size_;
};

namespace detail {

// The address of a temporary, which lasts until the end of the C call that it is made for.
template <class T> const T *address(const T &value) noexcept { return &value; }

struct closer {
  void operator()(gpuferry_space *handle) const noexcept { gpuferry_close(handle); }
  void operator()(gpuferry_cluster *handle) const noexcept { gpuferry_cluster_close(handle); }
  void operator()(gpuferry_listing *handle) const noexcept { gpuferry_listing_close(handle); }
  void operator()(gpuferry_prepared *handle) const noexcept { gpuferry_prepared_close(handle); }
  // Only a timeout leaves a buffer open, so this always closes it.
  void operator()(gpuferry_buffer *handle) const noexcept {
    gpuferry_options patient = options().c_options();
    patient.timeout_ms = -1;
    gpuferry_buffer_close(handle, &patient);
  }
};
template <class Handle> using owner = std::unique_ptr<Handle, closer>;

} // namespace detail

} // namespace gpuferry
