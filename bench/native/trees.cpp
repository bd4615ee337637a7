// Whole models beside flat arrays of the same bytes, and the options of a fold beside a plain sum.
#include "gpu.hpp"
#include "tree.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <functional>
#include <list>

namespace bench {
namespace {

using Shapes = std::vector<std::vector<size_t>>;
using Expected = std::function<double(size_t index)>;

constexpr std::array<double, worker_count> model_weights = {3, 1, 4, 1.5, 9, 2, 6, 5};

// The parameters of ResNet-50.
Shapes vision_model() {
  Shapes shapes;
  const auto convolution = [&](size_t out, size_t in, size_t side) {
    shapes.insert(shapes.end(), {{out, in, side, side}, {out}, {out}});
  };
  convolution(64, 3, 7);
  size_t in = 64, width = 64;
  for (const int block_count : {3, 4, 6, 3}) {
    for (int block = 0; block < block_count; ++block) {
      convolution(width, in, 1);
      convolution(width, width, 3);
      convolution(4 * width, width, 1);
      if (block == 0)
        convolution(4 * width, in, 1);
      in = 4 * width;
    }
    width *= 2;
  }
  shapes.insert(shapes.end(), {{1000, in}, {1000}});
  return shapes;
}

// A transformer of 28 layers.
Shapes language_model() {
  constexpr size_t width = 1024, heads = 256, inner = 5760;
  Shapes shapes{{151'936, width}, {width}};
  for (int layer = 0; layer < 28; ++layer) {
    for (const size_t rows : {width, heads, heads})
      shapes.insert(shapes.end(), {{rows, width}, {rows}});
    shapes.insert(shapes.end(),
                  {{width, width}, {inner, width}, {inner, width}, {width, inner}, {width}, {width}});
  }
  return shapes;
}

Shapes shrunk(Shapes shapes) {
  for (auto &shape : shapes)
    for (size_t &extent : shape)
      extent = std::min<size_t>(extent, shape.size() > 2 ? 2 : 8);
  return shapes;
}

size_t count_of(const std::vector<size_t> &shape) {
  size_t count = 1;
  for (const size_t extent : shape)
    count *= extent;
  return count;
}

// Elements of a target that follow each other, and the index of the first among all.
struct Stretch {
  cu::Address address;
  size_t first, count;
};

// Tensors as PyTorch's allocator lays them out: small ones share blocks of 2 MiB, and larger ones blocks
// of 20.
class Model {
public:
  explicit Model(const Shapes &shapes) {
    std::array<std::pair<cu::Address, size_t>, 2> open{}; // the rest of each kind's last block
    for (const auto &shape : shapes) {
      const size_t count = count_of(shape), size_bytes = (count * sizeof(float) + 511) / 512 * 512;
      auto &[next, room_bytes] = open[size_bytes > mib];
      if (room_bytes < size_bytes) {
        room_bytes = std::max(size_bytes, (size_bytes > mib ? 20 : 2) * mib);
        next = blocks_.emplace_back(room_bytes).address();
      }
      gpuferry_array array = gpu_array(next, GPUFERRY_F32, {});
      array.order = GPUFERRY_ROW_MAJOR;
      for (const size_t extent : shape)
        array.shape[array.ndim++] = static_cast<int64_t>(extent);
      tree.add("layers." + std::to_string(tensors.size()) + ".weight", array);
      tensors.push_back({next, element_count, count});
      element_count += count;
      next += size_bytes;
      room_bytes -= size_bytes;
    }
  }
  size_t block_count() const { return blocks_.size(); }

  Tree tree;
  std::vector<Stretch> tensors;
  size_t element_count = 0;

private:
  std::list<DeviceMemory> blocks_;
};

// One way to fill a target.
struct TreeWay {
  std::string name;
  size_t moved_bytes;
  const gpuferry_array *target;
  std::vector<Stretch> stretches;
  Expected expected;
  const Names *keys;
  int32_t op; // 0 reads the first key
  gpuferry_options chosen = options();
  Samples total_us{}, prepare_us{}, fill_us{}, commit_us{};
};

float value_at(unsigned seed, size_t index) { return random_value(seed, static_cast<unsigned>(index)); }

double plain_sum(size_t index) { return expected_sum(0, worker_count, static_cast<unsigned>(index)); }

double weighted_mean(size_t index) {
  double sum = 0, weight = 0;
  for (unsigned k = 0; k < worker_count; ++k) {
    sum += model_weights[k] * value_at(k, index);
    weight += model_weights[k];
  }
  return sum / weight;
}

gpuferry_options weighted() {
  gpuferry_options chosen = options();
  chosen.weights = model_weights.data();
  chosen.weight_count = model_weights.size();
  return chosen;
}

class TreeTimer {
public:
  explicit TreeTimer(const Settings &settings)
      : settings_(settings), gpu_(settings), space_(open_space(settings)) {}

  void time_model(const std::string &name, const Shapes &shapes, unsigned call_count) const {
    const Model model(shapes);
    const size_t size_bytes = model.element_count * sizeof(float);
    const DeviceMemory memory(size_bytes);
    const gpuferry_array flat = f32_array(memory.address(), size_bytes);
    const Names trees("tree", worker_count), flats("flat", worker_count);
    for (unsigned k = 0; k < worker_count; ++k) {
      gpu_.fill(memory.address(), size_bytes, k);
      for (const Stretch &tensor : model.tensors)
        gpu_.copy(tensor.address, memory.address() + tensor.first * sizeof(float),
                  tensor.count * sizeof(float));
      put(trees[k], model.tree.array());
      put(flats[k], &flat);
    }

    std::array<Samples, 2> export_us;
    for (unsigned call = 0; call < call_count + 2; ++call) {
      for (const size_t is_tree : {0U, 1U}) {
        const double us = time_us([&] { put("spare", is_tree ? model.tree.array() : &flat); });
        require(gpuferry_release(space_.get(), "spare"));
        if (call >= 2)
          export_us[is_tree].push_back(us);
      }
    }
    for (const size_t is_tree : {0U, 1U})
      Record(name + (is_tree ? "_tree_export" : "_flat_export"))
          .integer("moved_bytes", 2 * size_bytes)
          .integer("leaves", is_tree ? shapes.size() : 1)
          .integer("allocations", is_tree ? model.block_count() : 1)
          .samples("total_us", export_us[is_tree])
          .print();

    const std::vector<Stretch> whole{{memory.address(), 0, model.element_count}};
    const Expected first = [](size_t index) { return value_at(0, index); };
    const size_t folded_bytes = (worker_count + 1) * size_bytes;
    const gpuferry_array *tree = model.tree.array();
    time_in_turns({{name + "_flat_read", 2 * size_bytes, &flat, whole, first, &flats, 0},
                   {name + "_tree_read", 2 * size_bytes, tree, model.tensors, first, &trees, 0},
                   {name + "_flat_sum", folded_bytes, &flat, whole, plain_sum, &flats, GPUFERRY_SUM},
                   {name + "_tree_sum", folded_bytes, tree, model.tensors, plain_sum, &trees, GPUFERRY_SUM},
                   {name + "_tree_mean", folded_bytes, tree, model.tensors, weighted_mean, &trees,
                    GPUFERRY_MEAN, weighted()}},
                  call_count);
  }

  void time_options(size_t side, unsigned call_count) const {
    const size_t count = side * side, size_bytes = count * sizeof(float),
                 read_bytes = worker_count * size_bytes;
    // Each tile shares an eighth of its columns with the next.
    const size_t step = side - side / 8, width = step * (worker_count - 1) + side;
    const DeviceMemory memory(side * width * sizeof(float));
    const gpuferry_array square = gpu_array(memory.address(), GPUFERRY_F32, {side, side}),
                         wide = gpu_array(memory.address(), GPUFERRY_F64, {side, side}),
                         image = gpu_array(memory.address(), GPUFERRY_F32, {side, width});
    const Names keys("square", worker_count);
    std::vector<uint64_t> at;
    for (unsigned k = 0; k < worker_count; ++k) {
      gpu_.fill(memory.address(), size_bytes, k);
      put(keys[k], &square);
      at.insert(at.end(), {0, k * step});
    }
    gpuferry_options widened = options(), tiled = options();
    widened.type = GPUFERRY_F64;
    tiled.at = at.data();
    tiled.at_length = at.size();
    const Expected mean = [](size_t index) { return plain_sum(index) / worker_count; };
    const Expected covering = [&](size_t index) {
      double sum = 0, covers = 0;
      for (unsigned k = 0; k < worker_count; ++k) {
        if (const size_t own = index - k * step * side; own < count) {
          sum += value_at(k, own);
          ++covers;
        }
      }
      return sum / covers;
    };
    const std::vector<Stretch> whole{{memory.address(), 0, count}};
    std::vector<Stretch> columns;
    for (size_t first = 0; first < side * width; first += count / 8)
      columns.push_back({memory.address() + first * sizeof(float), first, count / 8});
    time_in_turns({{"array_sum", read_bytes + size_bytes, &square, whole, plain_sum, &keys, GPUFERRY_SUM},
                   {"array_weighted_mean", read_bytes + size_bytes, &square, whole, weighted_mean, &keys,
                    GPUFERRY_MEAN, weighted()},
                   {"array_sum_in_f64", read_bytes + 2 * size_bytes, &wide, whole, plain_sum, &keys,
                    GPUFERRY_SUM, widened},
                   {"array_nanmean", read_bytes + size_bytes, &square, whole, mean, &keys, GPUFERRY_NANMEAN},
                   {"array_tiles_mean", read_bytes + side * width * sizeof(float), &image, columns, covering,
                    &keys, GPUFERRY_MEAN, tiled}},
                  call_count);
  }

private:
  void put(const char *name, const gpuferry_array *source) const {
    const gpuferry_options resident = options(0, GPUFERRY_ROUTE_MAPPED);
    require(gpuferry_export(space_.get(), name, source, &resident, nullptr));
  }

  // Ends by releasing every export.
  void time_in_turns(std::vector<TreeWay> ways, unsigned call_count) const {
    for (TreeWay &way : ways) {
      for (const Stretch &stretch : way.stretches)
        gpu_.poison(stretch.address, stretch.count * element_bytes(way));
      run_whole(way);
      check(way);
    }
    for (unsigned call = 0; call < call_count; ++call)
      for (TreeWay &way : ways)
        way.total_us.push_back(time_us([&] { run_whole(way); }));
    for (TreeWay &way : ways) {
      for (unsigned call = 0; call < (settings_.rehearsal ? 1 : 9); ++call)
        run_in_steps(way);
      check(way);
      Record(way.name)
          .integer("moved_bytes", way.moved_bytes)
          .samples("total_us", way.total_us)
          .samples("prepare_us", way.prepare_us)
          .samples("fill_us", way.fill_us)
          .samples("commit_us", way.commit_us)
          .print();
    }
    require(gpuferry_clear(space_.get(), nullptr, nullptr, nullptr));
  }

  void run_whole(const TreeWay &way) const {
    require(way.op == 0 ? gpuferry_read(space_.get(), (*way.keys)[0], way.target, &way.chosen)
                        : gpuferry_reduce(space_.get(), way.op, way.keys->data(), worker_count, way.target,
                                          &way.chosen));
  }

  void run_in_steps(TreeWay &way) const {
    gpuferry_options chosen = way.chosen;
    chosen.flags |= GPUFERRY_TREES;
    gpuferry_prepared *prepared = nullptr;
    way.prepare_us.push_back(time_us([&] {
      require(way.op == 0 ? gpuferry_prepare_read(space_.get(), (*way.keys)[0], &chosen, &prepared)
                          : gpuferry_prepare_reduce(space_.get(), way.op, way.keys->data(), worker_count,
                                                    &chosen, &prepared));
    }));
    way.fill_us.push_back(time_us([&] { require(gpuferry_prepared_fill(prepared, way.target, nullptr)); }));
    way.commit_us.push_back(time_us([&] {
      require(gpuferry_prepared_commit(prepared));
      gpuferry_prepared_close(prepared);
    }));
  }

  static size_t element_bytes(const TreeWay &way) { return way.target->type == GPUFERRY_F64 ? 8 : 4; }

  // The start, middle and end of every stretch.
  void check(const TreeWay &way) const {
    const size_t width = element_bytes(way);
    for (const Stretch &stretch : way.stretches) {
      const size_t count = std::min<size_t>(stretch.count, 2048);
      std::vector<float> narrow(count);
      std::vector<double> wide(count);
      for (const size_t start : {size_t{0}, (stretch.count - count) / 2, stretch.count - count}) {
        void *values = width == 8 ? static_cast<void *>(wide.data()) : narrow.data();
        gpu_.download(values, stretch.address + start * width, count * width);
        for (size_t i = 0; i < count; ++i) {
          const double found = width == 8 ? wide[i] : narrow[i];
          if (!(std::abs(found - way.expected(stretch.first + start + i)) < 1e-5))
            throw std::runtime_error(way.name + " is wrong at element " +
                                     std::to_string(stretch.first + start + i));
        }
      }
    }
  }

  Settings settings_;
  Gpu gpu_;
  Space space_;
};

} // namespace

bool time_trees(const Settings &settings) {
  const TreeTimer timer(settings);
  const bool is_small = settings.rehearsal;
  // With almost no bytes, what is left is the cost of the leaves.
  bool succeeded =
      attempt("tiny", [&] { timer.time_model("tiny", shrunk(vision_model()), is_small ? 1 : 201); });
  if (!is_small)
    succeeded &= attempt("vision", [&] { timer.time_model("vision", vision_model(), 201); });
  succeeded &= attempt("options", [&] { timer.time_options(is_small ? 32 : 8192, is_small ? 1 : 21); });
  return attempt("language",
                 [&] {
                   timer.time_model("language", is_small ? shrunk(language_model()) : language_model(),
                                    is_small ? 1 : 21);
                 }) &&
         succeeded;
}

} // namespace bench
