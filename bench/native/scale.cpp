// What ten times the keys, the leaves or the bytes costs, on host arrays. It needs no GPU.
#include "tree.hpp"
#include "values.hpp"

#include <array>
#include <map>

namespace bench {
namespace {

using Times = std::map<std::string, Samples>; // by row

gpuferry_array array_of(std::vector<float> &values) {
  return on_host(f32_array(cu::address(values.data()), values.size() * sizeof(float)));
}

void fill(std::vector<float> &values, unsigned seed) {
  for (unsigned i = 0; i < values.size(); ++i)
    values[i] = random_value(seed, i);
}

void check_sum(const std::vector<float> &values, unsigned first_seed, unsigned seed_count) {
  for (unsigned i = 0; i < values.size(); ++i)
    if (values[i] != expected_sum(first_seed, seed_count, i))
      throw std::runtime_error("the result is wrong at element " + std::to_string(i));
}

// Arrays of 1 KiB. A sum takes a tenth of them.
void time_keys(const Space &space, unsigned key_count, unsigned seed, Times &times) {
  const Names names("key", key_count);
  const gpuferry_options defaults = options();
  std::vector<float> values(kib / sizeof(float));
  const gpuferry_array array = array_of(values);

  double export_us = 0;
  for (unsigned k = 0; k < key_count; ++k) {
    fill(values, seed + k);
    export_us +=
        time_us([&] { require(gpuferry_export(space.get(), names[k], &array, &defaults, nullptr)); });
  }
  times["export_keys"].push_back(export_us);

  const auto sum = [&] {
    require(gpuferry_reduce(space.get(), GPUFERRY_SUM, names.data(), key_count / 10, &array, &defaults));
  };
  sum();
  for (unsigned repeat = 0; repeat < 5; ++repeat) {
    fill(values, seed);
    times["sum_keys"].push_back(time_us(sum));
    check_sum(values, seed, key_count / 10);
  }

  gpuferry_listing *listing = nullptr;
  times["list_keys"].push_back(time_us([&] { require(gpuferry_list(space.get(), "", nullptr, &listing)); }));
  const size_t listed = gpuferry_listing_count(listing);
  gpuferry_listing_close(listing);
  if (listed != key_count)
    throw std::runtime_error("the listing has " + std::to_string(listed) + " entries");

  times["release_keys"].push_back(time_us([&] {
    for (unsigned k = 0; k < key_count; ++k)
      require(gpuferry_release(space.get(), names[k]));
  }));
}

// Two trees whose leaves have 1 KiB, in blocks that are warm. A first export also sends the description.
void time_leaves(const Space &space, unsigned leaf_count, unsigned seed, Times &times) {
  const Names names("tree", 2);
  const gpuferry_options defaults = options();
  constexpr size_t leaf_length = kib / sizeof(float);
  std::vector<float> values(leaf_count * leaf_length);
  Tree tree;
  times["build_leaves"].push_back(time_us([&] {
    for (unsigned k = 0; k < leaf_count; ++k)
      tree.add("round" + std::to_string(seed) + ".leaf" + std::to_string(k),
               on_host(f32_array(cu::address(&values[k * leaf_length]), kib)));
  }));
  const auto put = [&](unsigned k) {
    require(gpuferry_export(space.get(), names[k], tree.array(), &defaults, nullptr));
  };
  const auto read = [&] { require(gpuferry_read(space.get(), names[0], tree.array(), &defaults)); };
  const auto sum = [&] {
    require(gpuferry_reduce(space.get(), GPUFERRY_SUM, names.data(), 2, tree.array(), &defaults));
  };

  // The pool may or may not have kept a block since the last round.
  const gpuferry_array flat = array_of(values);
  require(gpuferry_export(space.get(), names[1], &flat, &defaults, nullptr));
  require(gpuferry_release(space.get(), names[1]));
  fill(values, seed + 1);
  times["first_export_leaves"].push_back(time_us([&] { put(1); }));
  for (unsigned repeat = 0; repeat < 4; ++repeat) {
    fill(values, seed);
    const double export_us = time_us([&] { put(0); }), sum_us = time_us(sum);
    check_sum(values, seed, 2);
    const double read_us = time_us(read);
    check_sum(values, seed, 1);
    require(gpuferry_release(space.get(), names[0]));
    if (repeat > 0) {
      times["export_leaves"].push_back(export_us);
      times["sum_leaves"].push_back(sum_us);
      times["read_leaves"].push_back(read_us);
    }
  }
  require(gpuferry_release(space.get(), names[1]));
}

// Two arrays, in blocks that are warm.
void time_bytes(const Space &space, size_t size_bytes, unsigned seed, Times &times) {
  const Names names("array", 2);
  const gpuferry_options defaults = options(), releasing = options(GPUFERRY_RELEASE);
  std::vector<float> values(size_bytes / sizeof(float));
  const gpuferry_array array = array_of(values);
  const auto put = [&](unsigned k) {
    require(gpuferry_export(space.get(), names[k], &array, &defaults, nullptr));
  };
  const auto read = [&] { require(gpuferry_read(space.get(), names[0], &array, &defaults)); };
  const auto sum = [&](const gpuferry_options &chosen) {
    require(gpuferry_reduce(space.get(), GPUFERRY_SUM, names.data(), 2, &array, &chosen));
  };

  fill(values, seed);
  put(0);
  require(gpuferry_release(space.get(), names[0]));
  times["export_bytes"].push_back(time_us([&] { put(0); }));
  fill(values, seed + 1);
  put(1);
  sum(defaults);
  times["read_bytes"].push_back(time_us(read));
  check_sum(values, seed, 1);
  times["sum_bytes"].push_back(time_us([&] { sum(releasing); }));
  check_sum(values, seed, 2);
}

} // namespace

bool time_scale(const Settings &settings) {
  const unsigned key_count = settings.rehearsal ? 100 : 10'000, round_count = settings.rehearsal ? 1 : 3;
  const size_t size_bytes = settings.rehearsal ? 64 * kib : 48 * mib;
  const Space space = open_space(settings);
  std::array<Times, 2> times; // once, and ten times as much
  for (unsigned round = 0; round < round_count; ++round) {
    for (const unsigned factor : {1U, 10U}) {
      time_keys(space, factor * key_count, round, times[factor / 10]);
      time_leaves(space, factor * key_count, round, times[factor / 10]);
      time_bytes(space, factor * size_bytes, round, times[factor / 10]);
    }
  }
  for (const auto &[name, once_us] : times[0])
    Record(name).samples("once_us", once_us).samples("tenfold_us", times[1][name]).print();
  return true;
}

} // namespace bench
