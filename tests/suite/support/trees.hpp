// Trees written as lists of leaves, and the plain rules that say what the library must make of them.
#pragma once

#include "calls.hpp"

#include <list>
#include <memory>

// Steps of a path are set apart by '/'. One that starts with a digit is a position in a list, where items
// must come in order.
struct TreeLeaf {
  std::string path;
  Spec spec;
  int32_t device = place();
  int32_t kind = GPUFERRY_NODE_ARRAY;
  std::string text{};
  bool is_strided = false;        // it takes every other element of its memory
  std::optional<Values> values{}; // instead of the seeded ones
};
using Leaves = std::vector<TreeLeaf>;

TreeLeaf leaf_of(const std::string &path, const Values &values, int32_t device = place());
TreeLeaf number_leaf(const std::string &path, int32_t type, double value);
TreeLeaf text_leaf(const std::string &path, const std::string &text);

// Leaves by path. Arrays are column-major, text is bytes, and nothing is an empty array.
using Contents = std::map<std::string, Values>;
Contents contents_of(const Leaves &leaves);

// A handle, with memory for its arrays if it was made from leaves.
class Tree {
public:
  Tree();                              // with no node
  explicit Tree(const Leaves &leaves); // poisoned
  explicit Tree(const gpuferry_array &given);

  const Tree &filled() const;
  Contents contents() const;
  Leaves leaves() const; // their paths, kinds, layouts, places and text
  gpuferry_status try_add(gpuferry_node node, size_t *number = nullptr) const;
  size_t find(const std::string &path) const;
  gpuferry_node node(size_t number) const;

  gpuferry_tree *handle() const { return handle_.get(); }
  operator const gpuferry_array *() const { return &view_; }

private:
  std::shared_ptr<gpuferry_tree> handle_;
  gpuferry_array view_{};
  Leaves leaves_;
  std::list<Array> memory_;
};

inline const Options with_trees = Options().flags(GPUFERRY_TREES);

// Options with the lists that they point to.
class Extras {
public:
  explicit Extras(const Options &base = {}) : options_(base) {}
  Extras(const Extras &) = delete;
  Extras &weights(std::vector<double> each);
  Extras &type(int32_t wider);
  Extras &operations(const std::map<std::string, std::string> &by_path);
  Extras &path(Words steps);
  Extras &part(std::vector<gpuferry_slice> slices);
  Extras &tiles(std::vector<uint64_t> at, std::vector<uint64_t> shape = {});
  operator const Options &() const { return options_; }
  operator const gpuferry_options *() const { return options_; }

private:
  Options options_;
  std::vector<double> weights_;
  std::optional<Tree> operations_;
  Words path_;
  std::optional<Keys> steps_;
  std::vector<gpuferry_slice> part_;
  std::vector<uint64_t> at_, shape_;
};

std::string put_tree(const Leaves &leaves, const Options &options = {});
gpuferry_status try_add_tree(const std::string &total, const Leaves &leaves, const Options &options = {});

// Changes the leaves of a result, as they were described, into those of its target.
using Arrange = std::function<void(Leaves &)>;
Arrange gpu_leaves_to(int32_t device);

// Each prepares, describes, fills and commits. A plain array is the leaf whose path is empty.
Contents get_tree(const std::string &key, const Options &options = {}, const Arrange &arrange = {});
Contents reduced_tree(int32_t op, const Words &keys, const Options &options = {},
                      const Arrange &arrange = {});
Contents joined_tree(int32_t axis, const Words &keys, const Arrange &arrange = {});
Contents collected_tree(const std::string &key, uint64_t expected, const Arrange &arrange = {});

#define SAME_TREE(actual, ...) same_tree((actual), (__VA_ARGS__), #actual, __FILE__, __LINE__)
void same_tree(const Contents &actual, const Contents &expected, const char *what, const char *file,
               int line);

// The trees of one seed have the same paths and shapes. Variants differ in values, in the order of keys and
// of elements, in strides, and in which are complex.
Leaves random_leaves(uint64_t seed, uint64_t variant);
void scatter(Leaves &leaves, uint64_t seed); // changes only what a target is free to choose

// A list whose items are the columns of a matrix of F32.
Tree columns_of(const Array &matrix);

// A small model, with a counter and a mask on its GPU, and a number and text on the host.
Leaves model_leaves(uint64_t seed);

// These take real types but for the 16-bit floats. Integers are rounded to even, and clamped.
Values values_from(const Spec &like, const std::vector<double> &numbers);
std::vector<double> numbers_of(const Values &values);
Values converted(const Values &values, int32_t type);
// A sum or mean of F32 or F64, with or without NaN. With no weights each has 1.
Values plain_weighted(int32_t op, const std::vector<Values> &sources, std::vector<double> weights = {});

Values in_order(const Values &values, int32_t order);
// Applies `combine` to the arrays and numbers at each path.
Contents leaf_by_leaf(const std::vector<Leaves> &trees,
                      const std::function<Values(const std::vector<Values> &)> &combine);
// Without options but weights. There a leaf is real, and no 16-bit float.
Contents plain_tree_fold(int32_t op, const std::vector<Leaves> &trees,
                         const std::vector<double> &weights = {});
