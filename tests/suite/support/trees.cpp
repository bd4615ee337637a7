// trees.hpp.
#include "trees.hpp"

#include "prepared.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <random>
#include <sstream>

namespace {

bool has_array(int32_t kind) { return kind == GPUFERRY_NODE_ARRAY || kind == GPUFERRY_NODE_NUMBER; }

Words steps_of(const std::string &path) {
  Words steps;
  std::istringstream all(path);
  for (std::string step; std::getline(all, step, '/');)
    steps.push_back(step);
  return steps;
}

std::vector<int64_t> dense_strides(const Spec &spec, int64_t first = 1) {
  std::vector<int64_t> strides(spec.shape.ndim);
  for (int nth = 0; nth < spec.shape.ndim; ++nth) {
    const int axis = spec.order == GPUFERRY_COLUMN_MAJOR ? nth : spec.shape.ndim - 1 - nth;
    strides[axis] = first;
    first *= spec.shape.extent(axis);
  }
  return strides;
}

Values own_values(const TreeLeaf &leaf) {
  if (has_array(leaf.kind))
    return leaf.values ? *leaf.values : Values(leaf.spec);
  return {{GPUFERRY_U8, {static_cast<int64_t>(leaf.text.size())}}, {leaf.text.begin(), leaf.text.end()}};
}

Spec memory_of(const TreeLeaf &leaf) {
  return leaf.is_strided ? Spec{leaf.spec.type, {2 * static_cast<int64_t>(leaf.spec.count())}} : leaf.spec;
}

Contents finish_read(const Prepared &prepared, const Arrange &arrange) {
  gpuferry_array described{};
  MUST(gpuferry_prepared_describe(prepared, &described, nullptr, nullptr));
  Leaves leaves = described.type == GPUFERRY_TREE ? Tree(described).leaves()
                                                  : Leaves{{"", spec_of(described), described.device}};
  if (arrange)
    arrange(leaves);
  const Tree target(leaves);
  MUST(gpuferry_prepared_fill(prepared, target, nullptr));
  MUST(gpuferry_prepared_commit(prepared));
  return target.contents();
}

Options knowing_trees(const Options &options) { return options.flags(options.raw.flags | GPUFERRY_TREES); }

template <class Visit> void with_real_type(int32_t type, const Visit &visit) {
  const auto visit_if = [&](int32_t own, auto zero) { return own == type && (visit(zero), true); };
  REQUIRE((visit_if(GPUFERRY_BOOL, bool{}) || visit_if(GPUFERRY_I8, int8_t{}) ||
           visit_if(GPUFERRY_U8, uint8_t{}) || visit_if(GPUFERRY_I16, int16_t{}) ||
           visit_if(GPUFERRY_U16, uint16_t{}) || visit_if(GPUFERRY_I32, int32_t{}) ||
           visit_if(GPUFERRY_U32, uint32_t{}) || visit_if(GPUFERRY_I64, int64_t{}) ||
           visit_if(GPUFERRY_U64, uint64_t{}) || visit_if(GPUFERRY_F32, float{}) ||
           visit_if(GPUFERRY_F64, double{})));
}

template <class T> T rounded_to(double number) {
  using Limits = std::numeric_limits<T>;
  if constexpr (Limits::is_integer) {
    number = std::isnan(number) ? 0 : std::nearbyint(number);
    if (number >= static_cast<double>(Limits::max()))
      return Limits::max();
    number = std::max(number, static_cast<double>(Limits::min()));
  }
  return static_cast<T>(number);
}

} // namespace

TreeLeaf leaf_of(const std::string &path, const Values &values, int32_t device) {
  return {path, values.spec, device, GPUFERRY_NODE_ARRAY, "", false, values};
}

TreeLeaf number_leaf(const std::string &path, int32_t type, double value) {
  TreeLeaf leaf = leaf_of(path, values_from({type, {}}, {value}), GPUFERRY_HOST);
  leaf.kind = GPUFERRY_NODE_NUMBER;
  return leaf;
}

TreeLeaf text_leaf(const std::string &path, const std::string &text) {
  return {path, {}, GPUFERRY_HOST, GPUFERRY_NODE_TEXT, text};
}

Contents contents_of(const Leaves &leaves) {
  Contents contents;
  for (const TreeLeaf &leaf : leaves)
    contents.emplace(leaf.path, in_order(own_values(leaf), GPUFERRY_COLUMN_MAJOR));
  return contents;
}

Tree::Tree() {
  gpuferry_tree *opened = nullptr;
  MUST(gpuferry_tree_open(&opened));
  handle_.reset(opened, gpuferry_tree_close);
  view_ = Spec{GPUFERRY_TREE, {}}.at(opened, GPUFERRY_HOST);
}

Tree::Tree(const gpuferry_array &given) : view_(given) {
  REQUIRE(given.type == GPUFERRY_TREE);
  handle_.reset(static_cast<gpuferry_tree *>(given.data), gpuferry_tree_close);
}

Tree::Tree(const Leaves &leaves) : Tree() {
  leaves_ = leaves;
  std::map<std::string, size_t> containers;
  for (const TreeLeaf &leaf : leaves) {
    gpuferry_node added{};
    std::string path;
    const Words steps = steps_of(leaf.path);
    for (const std::string &step : steps) {
      const auto [container, is_new] = containers.emplace(path, 0);
      added.kind = std::isdigit(static_cast<unsigned char>(step[0])) ? GPUFERRY_NODE_LIST : GPUFERRY_NODE_MAP;
      if (is_new)
        MUST(try_add(added, &container->second));
      added.parent = container->second;
      added.name = step.c_str();
      path += "/" + step;
    }
    const std::vector<int64_t> strides = dense_strides(leaf.spec, 2);
    added.kind = leaf.kind;
    added.text = leaf.text.c_str();
    added.text_bytes = leaf.text.size();
    if (has_array(leaf.kind)) {
      added.array = leaf.spec.at(memory_.emplace_back(memory_of(leaf), leaf.device).data(), leaf.device);
      added.array.strides = leaf.is_strided ? strides.data() : nullptr;
    }
    MUST(try_add(added));
  }
}

const Tree &Tree::filled() const {
  auto memory = memory_.begin();
  for (const TreeLeaf &leaf : leaves_) {
    if (!has_array(leaf.kind))
      continue;
    const Values own = own_values(leaf);
    const size_t width = element_bytes(leaf.spec.type);
    Values spread(memory_of(leaf), std::vector<uint8_t>(leaf.is_strided ? 2 * own.bytes.size() : 0));
    for (size_t at = 0; at < spread.bytes.size() / 2; at += width)
      std::memcpy(&spread.bytes[2 * at], &own.bytes[at], width);
    upload(memory++->view(), leaf.is_strided ? spread : own);
  }
  return *this;
}

Contents Tree::contents() const {
  Leaves found = leaves_.empty() ? leaves() : leaves_;
  auto memory = memory_.begin();
  for (TreeLeaf &leaf : found) {
    if (!has_array(leaf.kind))
      continue;
    std::vector<uint8_t> bytes =
        (leaves_.empty() ? download(node(find(leaf.path)).array) : memory++->values()).bytes;
    const size_t width = element_bytes(leaf.spec.type), size_bytes = leaf.spec.size_bytes();
    for (size_t at = 0; leaf.is_strided && at < size_bytes; at += width)
      std::memmove(&bytes[at], &bytes[2 * at], width);
    bytes.resize(size_bytes);
    leaf.values.emplace(leaf.spec, std::move(bytes));
  }
  return contents_of(found);
}

Leaves Tree::leaves() const {
  Leaves found;
  Words paths(gpuferry_tree_count(handle()));
  for (size_t number = 0; number < paths.size(); ++number) {
    const gpuferry_node own = node(number);
    if (number > 0)
      paths[number] =
          paths[own.parent] + (own.parent > 0 ? "/" : "") + (own.name ? own.name : std::to_string(own.index));
    if (own.child_count == 0)
      found.push_back(
          {paths[number], spec_of(own.array), own.array.device, own.kind, {own.text, own.text_bytes}});
  }
  return found;
}

gpuferry_status Tree::try_add(gpuferry_node node, size_t *number) const {
  return gpuferry_tree_add(handle(), &node, number);
}

size_t Tree::find(const std::string &path) const {
  size_t number = 0;
  for (const std::string &step : steps_of(path))
    MUST(gpuferry_tree_find(handle(), number, step.c_str(), &number));
  return number;
}

gpuferry_node Tree::node(size_t number) const {
  gpuferry_node found{};
  MUST(gpuferry_tree_node(handle(), number, &found));
  return found;
}

Extras &Extras::weights(std::vector<double> each) {
  weights_ = std::move(each);
  options_.raw.weights = weights_.data();
  options_.raw.weight_count = weights_.size();
  return *this;
}

Extras &Extras::type(int32_t wider) {
  options_.raw.type = wider;
  return *this;
}

Extras &Extras::operations(const std::map<std::string, std::string> &by_path) {
  Leaves leaves;
  for (const auto &[branch, name] : by_path)
    leaves.push_back(text_leaf(branch, name));
  options_.raw.operations = operations_.emplace(leaves).handle();
  return *this;
}

Extras &Extras::path(Words steps) {
  path_ = std::move(steps);
  options_.raw.path = steps_.emplace(path_);
  options_.raw.path_length = path_.size();
  return *this;
}

Extras &Extras::part(std::vector<gpuferry_slice> slices) {
  part_ = std::move(slices);
  options_.raw.part = part_.data();
  options_.raw.part_length = part_.size();
  return *this;
}

Extras &Extras::tiles(std::vector<uint64_t> at, std::vector<uint64_t> shape) {
  at_ = std::move(at);
  shape_ = std::move(shape);
  options_.raw.at = at_.data();
  options_.raw.at_length = at_.size();
  options_.raw.shape = shape_.empty() ? nullptr : shape_.data();
  options_.raw.shape_length = shape_.size();
  return *this;
}

std::string put_tree(const Leaves &leaves, const Options &options) {
  gpuferry_ticket ticket{};
  MUST(gpuferry_export(space(), nullptr, Tree(leaves).filled(), options, &ticket));
  return ticket.text;
}

gpuferry_status try_add_tree(const std::string &total, const Leaves &leaves, const Options &options) {
  return gpuferry_accumulate(space(), total.c_str(), Tree(leaves).filled(), options);
}

Arrange gpu_leaves_to(int32_t device) {
  return [device](Leaves &leaves) {
    for (TreeLeaf &leaf : leaves)
      leaf.device = leaf.device == GPUFERRY_HOST ? GPUFERRY_HOST : device;
  };
}

Contents get_tree(const std::string &key, const Options &options, const Arrange &arrange) {
  return finish_read(Prepared::read(key, knowing_trees(options)), arrange);
}

Contents reduced_tree(int32_t op, const Words &keys, const Options &options, const Arrange &arrange) {
  return finish_read(Prepared::reduce(op, keys, knowing_trees(options)), arrange);
}

Contents joined_tree(int32_t axis, const Words &keys, const Arrange &arrange) {
  return finish_read(Prepared::concat(axis, keys, with_trees.flags(GPUFERRY_TREES | GPUFERRY_ANY_ORDER)),
                     arrange);
}

Contents collected_tree(const std::string &key, uint64_t expected, const Arrange &arrange) {
  return finish_read(Prepared::collect(key, expected, with_trees), arrange);
}

void same_tree(const Contents &actual, const Contents &expected, const char *what, const char *file,
               int line) {
  if (actual.size() != expected.size())
    ADD_FAIL_CHECK_AT(file, line,
                      std::string(what) << " has " << actual.size() << " leaves, not " << expected.size());
  for (const auto &[path, values] : expected) {
    const auto found = actual.find(path);
    const std::string fault = found == actual.end() ? "it is missing" : difference(found->second, values);
    if (!fault.empty())
      ADD_FAIL_CHECK_AT(file, line, std::string(what) << " at " << path << ": " << fault);
  }
}

Leaves random_leaves(uint64_t seed, uint64_t variant) {
  std::mt19937_64 random(seed), own(seed * 1000 + variant);
  const std::array<Shape, 10> shapes = {
      {{}, {1}, {0, 3}, {7}, {16}, {5, 3}, {1, 257}, {33, 31}, {3, 4, 5}, {2, 3, 2, 3, 2}}};
  Leaves leaves;
  const std::function<void(const std::string &, int)> grow = [&](const std::string &path, int depth) {
    const bool is_list = random() % 3 == 0;
    for (uint64_t at = 0, count = 2 + random() % 4; at < count; ++at) {
      const std::string child = path + (is_list ? "" : "k") + std::to_string(at);
      const uint64_t choice = random() % 16;
      // Most have one type, as a model's do.
      Spec spec{random() % 2 ? GPUFERRY_F32 : all_types[random() % all_types.size()],
                shapes[random() % shapes.size()], own()};
      if (choice < 5 && depth < 3) {
        grow(child + "/", depth + 1);
      } else if (choice == 5) {
        leaves.push_back(text_leaf(child, std::string(random() % 5, 'x')));
      } else if (choice == 6) {
        leaves.push_back(
            {child, {}, GPUFERRY_HOST, random() % 2 ? GPUFERRY_NODE_NOTHING : GPUFERRY_NODE_MAP});
      } else if (choice == 7) {
        leaves.push_back({child, {GPUFERRY_F64, {}, own()}, GPUFERRY_HOST, GPUFERRY_NODE_NUMBER});
      } else {
        if (spec.type == GPUFERRY_COMPLEX_F32 && variant % 3 == 1)
          spec.type = GPUFERRY_F32;
        leaves.push_back({child, spec, random() % 4 == 0 ? GPUFERRY_HOST : place()});
      }
    }
  };
  grow("", 0);
  if (variant % 2 == 1)
    scatter(leaves, own());
  return leaves;
}

void scatter(Leaves &leaves, uint64_t seed) {
  std::mt19937_64 random(seed);
  for (TreeLeaf &leaf : leaves) {
    if (leaf.kind != GPUFERRY_NODE_ARRAY)
      continue;
    leaf.spec.order = random() % 3 == 0 ? GPUFERRY_ROW_MAJOR : GPUFERRY_COLUMN_MAJOR;
    leaf.is_strided = random() % 4 == 0;
    leaf.device = random() % 4 == 0 ? GPUFERRY_HOST : place();
  }
  // Keys fall, and positions still rise.
  std::sort(leaves.begin(), leaves.end(), [](const TreeLeaf &a, const TreeLeaf &b) {
    const Words left = steps_of(a.path), right = steps_of(b.path);
    const auto [x, y] = std::mismatch(left.begin(), left.end(), right.begin(), right.end());
    return x != left.end() && (std::isdigit(static_cast<unsigned char>((*x)[0])) ? *x < *y : *y < *x);
  });
}

Leaves model_leaves(uint64_t seed) {
  // Eighths, whose sums are exact in any order.
  const auto leaf = [seed](const char *path, const Spec &like, double scale) {
    std::vector<double> numbers(like.count());
    for (size_t at = 0; at < numbers.size(); ++at)
      numbers[at] = scale * static_cast<double>((at * at + seed * (at + 3) + like.count()) % 23);
    return leaf_of(path, values_from(like, numbers));
  };
  return {leaf("net/w", {GPUFERRY_F32, {31, 17}}, 0.125),
          leaf("net/b", {GPUFERRY_F32, {17}}, 0.125),
          leaf("norm/0", {GPUFERRY_F64, {300}}, 0.125),
          leaf("norm/1", {GPUFERRY_I64, {}}, 1),
          leaf("mask", {GPUFERRY_BOOL, {40}}, 0.05),
          number_leaf("loss", GPUFERRY_F64, static_cast<double>(seed)),
          text_leaf("unit", "nats")};
}

Values values_from(const Spec &like, const std::vector<double> &numbers) {
  REQUIRE(numbers.size() == like.count());
  Values values(like, std::vector<uint8_t>(like.size_bytes()));
  with_real_type(like.type, [&](auto element) {
    for (size_t at = 0; at < numbers.size(); ++at) {
      element = rounded_to<decltype(element)>(numbers[at]);
      std::memcpy(&values.bytes[at * sizeof element], &element, sizeof element);
    }
  });
  values.computed = true;
  return values;
}

std::vector<double> numbers_of(const Values &values) {
  std::vector<double> numbers(values.spec.count());
  with_real_type(values.spec.type, [&](auto element) {
    for (size_t at = 0; at < numbers.size(); ++at) {
      std::memcpy(&element, &values.bytes[at * sizeof element], sizeof element);
      numbers[at] = static_cast<double>(element);
    }
  });
  return numbers;
}

Values converted(const Values &values, int32_t type) {
  Spec like = values.spec;
  like.type = type;
  return type == values.spec.type ? values : values_from(like, numbers_of(values));
}

Values plain_weighted(int32_t op, const std::vector<Values> &sources, std::vector<double> weights) {
  const Spec &like = sources[0].spec;
  // One operation in double, rounded to single, is that operation in single.
  const auto narrow = [&](double x) { return like.type == GPUFERRY_F32 ? static_cast<float>(x) : x; };
  const bool omits = op == GPUFERRY_NANSUM || op == GPUFERRY_NANMEAN;
  weights.resize(sources.size(), 1);
  std::vector<double> sums(like.count()), divisors(like.count());
  for (size_t source = 0; source < sources.size(); ++source) {
    const std::vector<double> numbers = numbers_of(sources[source]);
    for (size_t at = 0; at < sums.size(); ++at) {
      const bool is_left_out = omits && std::isnan(numbers[at]);
      const double term = is_left_out ? 0 : narrow(narrow(weights[source]) * numbers[at]);
      sums[at] = source == 0 ? term : narrow(sums[at] + term);
      divisors[at] += is_left_out ? 0 : weights[source];
    }
  }
  for (size_t at = 0; at < sums.size() && (op == GPUFERRY_MEAN || op == GPUFERRY_NANMEAN); ++at)
    sums[at] /= narrow(divisors[at]);
  return values_from(like, sums);
}

Values in_order(const Values &values, int32_t order) {
  if (values.spec.order == order)
    return values;
  Values other = values;
  other.spec.order = order;
  const std::vector<int64_t> from = dense_strides(values.spec), to = dense_strides(other.spec);
  const size_t width = element_bytes(values.spec.type);
  for (size_t at = 0, count = values.spec.count(); at < count; ++at) {
    size_t position = 0;
    for (size_t axis = 0; axis < from.size(); ++axis)
      position += at / from[axis] % values.spec.shape.extents[axis] * to[axis];
    std::memcpy(&other.bytes[position * width], &values.bytes[at * width], width);
  }
  return other;
}

Contents leaf_by_leaf(const std::vector<Leaves> &trees,
                      const std::function<Values(const std::vector<Values> &)> &combine) {
  std::map<std::string, std::vector<Values>> sources;
  for (const Leaves &tree : trees)
    for (const auto &[path, values] : contents_of(tree))
      sources[path].push_back(values);
  Contents result;
  for (const TreeLeaf &leaf : trees[0])
    result.emplace(leaf.path, has_array(leaf.kind) ? combine(sources[leaf.path]) : sources[leaf.path][0]);
  return result;
}

Contents plain_tree_fold(int32_t op, const std::vector<Leaves> &trees, const std::vector<double> &weights) {
  return leaf_by_leaf(trees, [&](std::vector<Values> sources) {
    const int32_t type = sources[0].spec.type;
    const bool is_integer = type < GPUFERRY_F16, keeps_type = op == GPUFERRY_MEAN || type != GPUFERRY_BOOL;
    for (Values &source : sources)
      source = is_integer && !weights.empty() ? converted(source, GPUFERRY_F64) : source;
    const Values result = weights.empty() ? plain_fold(op, 0, sources) : plain_weighted(op, sources, weights);
    return is_integer && keeps_type ? converted(result, type) : result;
  });
}

Tree columns_of(const Array &matrix) {
  const gpuferry_array whole = matrix.view();
  const Spec column{GPUFERRY_F32, {whole.shape[0]}};
  Tree tree;
  gpuferry_node node{};
  node.kind = GPUFERRY_NODE_LIST;
  MUST(tree.try_add(node));
  node.kind = GPUFERRY_NODE_ARRAY;
  for (int64_t at = 0; at < whole.shape[1]; ++at) {
    node.array = column.at(static_cast<float *>(whole.data) + at * whole.shape[0], whole.device);
    MUST(tree.try_add(node));
  }
  return tree;
}
