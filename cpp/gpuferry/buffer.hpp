// Holds on shareable memory. Part of gpuferry.hpp.
#pragma once

#include "arguments.hpp"
#include "view.hpp"

#include <optional>
#include <string>
#include <string_view>
#include <utility>

namespace gpuferry {

/// A hold on allocated, lent, imported or pinned memory, and a view of it. It outlasts its space's handle.
///
/// Destroying a loan withdraws it and waits, without limit, until its readers have left. The memory is then
/// safe to free. Use `close` to bound that wait. Imports in this process are readers too: destroy them first.
template <class T> class buffer : public view<T> {
public:
  buffer() noexcept = default;
  buffer(buffer &&other) noexcept { *this = std::move(other); }
  buffer &operator=(buffer &&other) noexcept {
    handle_ = std::move(other.handle_);
    tree_ = std::move(other.tree_);
    array() = std::exchange(other.array(), {});
    return *this;
  }

  /// Exports the memory with no copy, and returns the ticket. Leave the memory alone until `reclaim`.
  std::string publish(const options &how = {}) { return publish_as(nullptr, how); }
  std::string publish(std::string_view name, const options &how = {}) {
    return publish_as(detail::c_text(name).c_str(), how);
  }

  /// Takes the memory back, once its ticket is released and its readers have left.
  void reclaim(const options &how = {}) {
    detail::check(gpuferry_reclaim(get(), detail::address(how.c_options())));
  }

  /// Pins a host buffer, or whole elements of it, and gives them as one dimension on `device`.
  /// Windows may overlap. One keeps its memory after this buffer is closed, and unpins when it is itself.
  [[nodiscard]] buffer pin(int device, const options &how = {}) const { return pin_as(nullptr, device, how); }
  [[nodiscard]] buffer pin(const range &window, int device, const options &how = {}) const {
    return pin_as(&window, device, how);
  }

  /// The tree that it holds, whose arrays last as long as the buffer. An array is a tree of one node.
  tree as_tree() const {
    gpuferry_array raw{};
    detail::check(gpuferry_buffer_array(get(), &raw));
    return tree(raw);
  }

  /// Ends the hold. After status::timeout, and only then, the buffer is still open.
  void close(const options &how = {}) {
    const gpuferry_status code = gpuferry_buffer_close(get(), detail::address(how.c_options()));
    if (code != GPUFERRY_TIMEOUT) {
      [[maybe_unused]] gpuferry_buffer *freed = handle_.release();
      array() = {};
    }
    detail::check(code);
  }

  explicit operator bool() const noexcept { return handle_ != nullptr; }
  gpuferry_buffer *get() const noexcept { return handle_.get(); }

private:
  friend class space;

  explicit buffer(gpuferry_buffer *handle) : handle_(handle) {
    gpuferry_array raw{};
    detail::check(gpuferry_buffer_array(handle, &raw));
    if (raw.type == GPUFERRY_TREE)
      tree_.emplace(raw);
    array() = view<T>(static_cast<T *>(raw.data), gpuferry::layout(raw), raw.device);
  }
  view<T> &array() noexcept { return *this; }
  std::string publish_as(const char *name, const options &how) {
    gpuferry_ticket ticket{};
    detail::check(gpuferry_publish(get(), name, detail::address(how.c_options()), &ticket));
    return ticket.text;
  }
  buffer pin_as(const range *window, int device, const options &how) const {
    gpuferry_buffer *handle = nullptr;
    detail::check(gpuferry_pin(get(), window, device, detail::address(how.c_options()), &handle));
    return buffer(handle);
  }

  detail::owner<gpuferry_buffer> handle_;
  std::optional<tree> tree_; // what the view stands for
};

} // namespace gpuferry
