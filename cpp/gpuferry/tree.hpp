// Nested containers of arrays, numbers and text. Part of gpuferry.hpp.
#pragma once

#include "view.hpp"

#include <cstddef>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>

namespace gpuferry {

/// A tree goes wherever a view does. It owns its keys and text, and none of its arrays.
///
/// Nodes are numbered as they are added. In a list a key is ignored, and the item is appended.
class tree {
public:
  using node = std::size_t;
  static constexpr node root = 0;

  /// An empty map.
  tree() : tree(open()) { add_map(root, {}); }
  /// Takes over the handle in an array that the C API gave. A plain array becomes a tree of one node.
  explicit tree(const gpuferry_array &given)
      : handle_(given.type == GPUFERRY_TREE ? static_cast<gpuferry_tree *>(given.data) : open()) {
    if (given.type != GPUFERRY_TREE)
      add_node(GPUFERRY_NODE_ARRAY, root, {}, given);
  }

  node add_map(node parent, std::string_view key) { return add_node(GPUFERRY_NODE_MAP, parent, key); }
  node add_list(node parent, std::string_view key) { return add_node(GPUFERRY_NODE_LIST, parent, key); }
  node add_text(node parent, std::string_view key, std::string_view text) {
    return add_node(GPUFERRY_NODE_TEXT, parent, key, {}, text);
  }
  /// A tree that was given a read-only view can't be a target.
  template <class T> node add(node parent, std::string_view key, const view<T> &array) {
    const node added = add_node(GPUFERRY_NODE_ARRAY, parent, key, array.c_array());
    is_read_only_ = is_read_only_ || std::is_const_v<T>;
    return added;
  }
  /// A contiguous host container, such as a std::vector, as one dimension.
  template <class Range, class = detail::item_t<Range>>
  node add(node parent, std::string_view key, Range &values) {
    return add(parent, key, view(values));
  }
  /// Puts memory in the place of an array or a number. So a tree that was described becomes a target.
  void set_array(node leaf, const view<void> &array) {
    const gpuferry_array raw = array.c_array();
    detail::check(gpuferry_tree_set_array(get(), leaf, &raw));
  }

  /// How many nodes it has.
  std::size_t size() const noexcept { return gpuferry_tree_count(get()); }
  /// The node that these keys lead to. Positions in a list are written in digits.
  node find(std::initializer_list<std::string_view> path, node from = root) const {
    for (const std::string_view key : path)
      detail::check(gpuferry_tree_find(get(), from, detail::c_text(key).c_str(), &from));
    return from;
  }
  /// A node's kind, parent and key. Its texts last as long as the tree.
  gpuferry_node operator[](node number) const {
    gpuferry_node found{};
    detail::check(gpuferry_tree_node(get(), number, &found));
    return found;
  }
  /// An array or a number. Throws status::mismatch if it is neither, or T is not its type or void.
  template <class T = void> view<T> array(node leaf) const {
    const gpuferry_node found = (*this)[leaf];
    if (found.kind != GPUFERRY_NODE_ARRAY && found.kind != GPUFERRY_NODE_NUMBER)
      throw error(status::mismatch, "node " + std::to_string(leaf) + " of the tree is no array");
    if (found.array.strides != nullptr)
      throw error(status::mismatch, "node " + std::to_string(leaf) + " has strides, which a view can't have");
    return {static_cast<T *>(found.array.data), layout(found.array), found.array.device};
  }
  std::string_view text(node leaf) const {
    const gpuferry_node found = (*this)[leaf];
    if (found.kind != GPUFERRY_NODE_TEXT)
      throw error(status::mismatch, "node " + std::to_string(leaf) + " of the tree is no text");
    return {found.text, found.text_bytes};
  }

  operator view<const void>() const { return stand_in(); }
  operator view<void>() {
    if (is_read_only_)
      throw error(status::invalid_argument, "the tree has an array that is const, so it can't be a target");
    return stand_in();
  }
  gpuferry_tree *get() const noexcept { return handle_.get(); }

private:
  struct closer {
    void operator()(gpuferry_tree *handle) const noexcept { gpuferry_tree_close(handle); }
  };

  explicit tree(gpuferry_tree *handle) noexcept : handle_(handle) {}
  static gpuferry_tree *open() {
    gpuferry_tree *handle = nullptr;
    detail::check(gpuferry_tree_open(&handle));
    return handle;
  }
  view<void> stand_in() const { return {get(), layout(dtype::tree, {}), host}; }
  node add_node(std::int32_t kind, node parent, std::string_view key, const gpuferry_array &array = {},
                std::string_view text = {}) {
    gpuferry_node added{};
    added.kind = kind;
    added.parent = parent;
    // To C, a length of 0 means all before a NUL.
    added.name = key.empty() ? "" : key.data();
    added.name_bytes = key.size();
    added.text = text.empty() ? "" : text.data();
    added.text_bytes = text.size();
    added.array = array;
    node number = 0;
    detail::check(gpuferry_tree_add(get(), &added, &number));
    return number;
  }

  std::unique_ptr<gpuferry_tree, closer> handle_;
  bool is_read_only_ = false;
};

} // namespace gpuferry
