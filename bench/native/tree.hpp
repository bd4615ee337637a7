// A map of named arrays, as the C API takes it.
#pragma once

#include "ferry.hpp"

namespace bench {

class Tree {
public:
  Tree() {
    require(gpuferry_tree_open(&handle_));
    array_.type = GPUFERRY_TREE;
    array_.data = handle_;
    gpuferry_node root{};
    root.kind = GPUFERRY_NODE_MAP;
    require(gpuferry_tree_add(handle_, &root, nullptr));
  }
  ~Tree() { gpuferry_tree_close(handle_); }
  Tree(const Tree &) = delete;
  Tree &operator=(const Tree &) = delete;

  void add(const std::string &name, const gpuferry_array &array) {
    gpuferry_node node{};
    node.kind = GPUFERRY_NODE_ARRAY;
    node.name = name.c_str();
    node.array = array;
    require(gpuferry_tree_add(handle_, &node, nullptr));
  }
  const gpuferry_array *array() const { return &array_; }

private:
  gpuferry_tree *handle_ = nullptr;
  gpuferry_array array_{};
};

} // namespace bench
