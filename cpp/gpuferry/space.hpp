// A space, and the calls on it. Part of gpuferry.hpp.
#pragma once

#include "buffer.hpp"
#include "listing.hpp"
#include "prepared_read.hpp"

#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

namespace gpuferry {

/// A connection to a table of exports. Threads may share it. A key is a ticket or a name.
class space {
public:
  /// The space that GPUFERRY_SPACE names, else "default".
  space() : handle_(open(nullptr)) {}
  explicit space(std::string_view name) : handle_(open(detail::c_text(name).c_str())) {}

  /// Exports a copy, and returns its ticket.
  std::string export_array(const view<const void> &source, const options &how = {}) const {
    return export_as(nullptr, source, how);
  }
  std::string export_array(std::string_view name, const view<const void> &source,
                           const options &how = {}) const {
    return export_as(detail::c_text(name).c_str(), source, how);
  }

  /// Allocates memory that can be published with no copy.
  template <class T = void>
  [[nodiscard]] buffer<T> alloc(const layout &like, int device, const options &how = {}) const {
    const gpuferry_array array = view<T>(nullptr, like, device).c_array();
    gpuferry_buffer *handle = nullptr;
    detail::check(gpuferry_alloc(get(), &array, detail::address(how.c_options()), &handle));
    return buffer<T>(handle);
  }
  template <class T>
  [[nodiscard]] buffer<T> alloc(const extents &shape, int device, const options &how = {}) const {
    return alloc<T>(layout(dtype_of<T>, shape), device, how);
  }
  /// The same for the layouts and devices of a tree's arrays, whose data is ignored.
  [[nodiscard]] buffer<void> alloc(const tree &like, const options &how = {}) const {
    const view<const void> source = like;
    const gpuferry_array array = source.c_array();
    gpuferry_buffer *handle = nullptr;
    detail::check(gpuferry_alloc(get(), &array, detail::address(how.c_options()), &handle));
    return buffer<void>(handle);
  }

  /// Makes the caller's own cudaMalloc memory publishable. The memory must outlive the buffer.
  template <class T> [[nodiscard]] buffer<T> lend(const view<T> &source, const options &how = {}) const {
    gpuferry_buffer *handle = nullptr;
    detail::check(
        gpuferry_lend(get(), detail::address(source.c_array()), detail::address(how.c_options()), &handle));
    return buffer<T>(handle);
  }

  /// Holds an export for reading on `device`: in place where a route allows, else as a private copy.
  template <class T = void>
  [[nodiscard]] buffer<const T> import_array(std::string_view key, int device,
                                             const options &how = {}) const {
    return import_as<const T>(key, device, how);
  }
  /// Holds, in place, a buffer that its owner allocated with `options().writable()`.
  template <class T = void>
  [[nodiscard]] buffer<T> import_writable(std::string_view key, int device, options how = {}) const {
    return import_as<T>(key, device, how.writable());
  }
  /// As `import_array`, for a tree, whose host arrays stay on the host. `as_tree` gives its leaves.
  [[nodiscard]] buffer<const void> import_tree(std::string_view key, int device,
                                               const options &how = {}) const {
    gpuferry_buffer *handle = nullptr;
    detail::check(gpuferry_import(get(), detail::c_text(key).c_str(), device,
                                  detail::address(with_trees(how)), &handle));
    return buffer<const void>(handle);
  }

  description describe(std::string_view key, const options &how = {}) const {
    gpuferry_array array{};
    gpuferry_ticket ticket{};
    detail::check(gpuferry_describe(get(), detail::c_text(key).c_str(), detail::address(with_float8(how)),
                                    &array, &ticket));
    return {layout(array), array.device != host, ticket.text};
  }
  description describe_reduce(op operation, const key_list &keys, const options &how = {}) const {
    gpuferry_array array{};
    detail::check(gpuferry_describe_reduce(get(), static_cast<std::int32_t>(operation), keys.data(),
                                           keys.size(), detail::address(how.c_options()), &array));
    return {layout(array), array.device != host, {}};
  }
  description describe_concat(int axis, const key_list &keys, const options &how = {}) const {
    gpuferry_array array{};
    detail::check(gpuferry_describe_concat(get(), axis, keys.data(), keys.size(),
                                           detail::address(with_float8(how)), &array));
    return {layout(array), array.device != host, {}};
  }

  /// Copies an export into `target`.
  void read(std::string_view key, const view<void> &target, const options &how = {}) const {
    detail::check(gpuferry_read(get(), detail::c_text(key).c_str(), detail::address(target.c_array()),
                                detail::address(how.c_options())));
  }
  /// Packs ranges of an export end to end into `target`, which has exactly their total size.
  void read_ranges(std::string_view key, const range_list &ranges, const view<void> &target,
                   const options &how = {}) const {
    detail::check(gpuferry_read_ranges(get(), detail::c_text(key).c_str(), ranges.data(), ranges.size(),
                                       detail::address(target.c_array()), detail::address(how.c_options())));
  }
  /// Folds exports into `target`, element by element, in the order of the keys.
  void reduce(op operation, const key_list &keys, const view<void> &target, const options &how = {}) const {
    detail::check(gpuferry_reduce(get(), static_cast<std::int32_t>(operation), keys.data(), keys.size(),
                                  detail::address(target.c_array()), detail::address(how.c_options())));
  }
  /// Joins exports into `target` along `axis`, which counts from 0.
  void concat(int axis, const key_list &keys, const view<void> &target, const options &how = {}) const {
    detail::check(gpuferry_concat(get(), axis, keys.data(), keys.size(), detail::address(target.c_array()),
                                  detail::address(how.c_options())));
  }

  /// Makes an empty total, and returns its ticket. `saturate` and `omit_nan` are given here.
  std::string new_total(op operation, const options &how = {}) const {
    return new_total_as(nullptr, operation, how);
  }
  std::string new_total(std::string_view name, op operation, const options &how = {}) const {
    return new_total_as(detail::c_text(name).c_str(), operation, how);
  }
  /// Adds `source` to a total.
  void accumulate(std::string_view key, const view<const void> &source, const options &how = {}) const {
    detail::check(gpuferry_accumulate(get(), detail::c_text(key).c_str(), detail::address(source.c_array()),
                                      detail::address(how.c_options())));
  }
  /// Combines a total's `expected` additions into `target`, empties it, and returns their number.
  /// 0 takes what is there.
  std::uint64_t collect(std::string_view key, std::uint64_t expected, const view<void> &target,
                        const options &how = {}) const {
    std::uint64_t count = 0;
    detail::check(gpuferry_collect(get(), detail::c_text(key).c_str(), expected,
                                   detail::address(target.c_array()), detail::address(how.c_options()),
                                   &count));
    return count;
  }

  /// These find and hold what `read`, `reduce`, `concat` and `collect` would take, and need no target yet.
  [[nodiscard]] prepared_read prepare_read(std::string_view key, const options &how = {}) const {
    gpuferry_prepared *handle = nullptr;
    detail::check(
        gpuferry_prepare_read(get(), detail::c_text(key).c_str(), detail::address(with_trees(how)), &handle));
    return prepared_read(handle);
  }
  [[nodiscard]] prepared_read prepare_reduce(op operation, const key_list &keys,
                                             const options &how = {}) const {
    gpuferry_prepared *handle = nullptr;
    detail::check(gpuferry_prepare_reduce(get(), static_cast<std::int32_t>(operation), keys.data(),
                                          keys.size(), detail::address(with_trees(how)), &handle));
    return prepared_read(handle);
  }
  [[nodiscard]] prepared_read prepare_concat(int axis, const key_list &keys, const options &how = {}) const {
    gpuferry_prepared *handle = nullptr;
    detail::check(gpuferry_prepare_concat(get(), axis, keys.data(), keys.size(),
                                          detail::address(with_trees(how)), &handle));
    return prepared_read(handle);
  }
  [[nodiscard]] prepared_read prepare_collect(std::string_view key, std::uint64_t expected,
                                              const options &how = {}) const {
    gpuferry_prepared *handle = nullptr;
    detail::check(gpuferry_prepare_collect(get(), detail::c_text(key).c_str(), expected,
                                           detail::address(with_trees(how)), &handle));
    return prepared_read(handle);
  }

  /// Ends an export, a total or a queue. One that is already gone is no error.
  void release(std::string_view key) const {
    detail::check(gpuferry_release(get(), detail::c_text(key).c_str()));
  }

  /// Releases every export and total, and says how many there were.
  std::size_t clear() const { return clear_by(nullptr, {}); }
  /// The same for those whose name starts with `prefix`. An empty one is refused.
  std::size_t clear(std::string_view prefix, const options &how = {}) const {
    return clear_by(detail::c_text(prefix).c_str(), how);
  }

  /// Every export, or those whose name starts with `prefix`.
  [[nodiscard]] listing list(std::string_view prefix = {}, const options &how = {}) const {
    gpuferry_listing *handle = nullptr;
    detail::check(
        gpuferry_list(get(), detail::c_text(prefix).c_str(), detail::address(with_float8(how)), &handle));
    return listing(handle);
  }

  /// Whether it was temporary and has ended. It never waits.
  bool has_ended() const noexcept { return gpuferry_has_ended(get()) != 0; }

  gpuferry_space *get() const noexcept { return handle_.get(); }

private:
  friend class temporary_space;

  explicit space(detail::owner<gpuferry_space> handle) noexcept : handle_(std::move(handle)) {}
  static gpuferry_options with_float8(const options &how) noexcept {
    gpuferry_options raw = how.c_options();
    raw.flags |= GPUFERRY_FLOAT8;
    return raw;
  }
  static gpuferry_options with_trees(const options &how) noexcept {
    gpuferry_options raw = how.c_options();
    raw.flags |= GPUFERRY_TREES;
    return raw;
  }
  static gpuferry_space *open(const char *name) {
    gpuferry_space *handle = nullptr;
    detail::check(gpuferry_open(name, &handle));
    return handle;
  }
  std::string export_as(const char *name, const view<const void> &source, const options &how) const {
    gpuferry_ticket ticket{};
    detail::check(gpuferry_export(get(), name, detail::address(source.c_array()),
                                  detail::address(how.c_options()), &ticket));
    return ticket.text;
  }
  std::string new_total_as(const char *name, op operation, const options &how) const {
    gpuferry_ticket ticket{};
    detail::check(gpuferry_new_total(get(), name, static_cast<std::int32_t>(operation),
                                     detail::address(how.c_options()), &ticket));
    return ticket.text;
  }
  std::size_t clear_by(const char *prefix, const options &how) const {
    std::size_t count = 0;
    detail::check(gpuferry_clear(get(), prefix, detail::address(how.c_options()), &count));
    return count;
  }
  template <class T> buffer<T> import_as(std::string_view key, int device, const options &how) const {
    const gpuferry_options raw = with_float8(how);
    // A failed call releases nothing, so a wrong T is refused before an import that would.
    if (!std::is_void_v<T> && (raw.flags & GPUFERRY_RELEASE) != 0)
      detail::expect_type(describe(key, how).type, dtype_of<T>);
    gpuferry_buffer *handle = nullptr;
    detail::check(gpuferry_import(get(), detail::c_text(key).c_str(), device, &raw, &handle));
    return buffer<T>(handle);
  }

  detail::owner<gpuferry_space> handle_;
};

} // namespace gpuferry
