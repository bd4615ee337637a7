// Weights, wider types, leaving out NaN, operations by branch, paths, boxes and tiles.
#include "support/suite.hpp"
#include "support/trees.hpp"

#include <cmath>

namespace {

// How to export and read, for each route that this back end has.
std::vector<Options> each_route() {
  if (backend() == Backend::host)
    return {{}};
  return {resident(), Options().routes(staged), Options().routes(by_host)};
}

Values matrix_of(int32_t type, int64_t rows, const std::vector<double> &by_columns) {
  return values_from({type, {rows, static_cast<int64_t>(by_columns.size()) / rows}}, by_columns);
}

std::string put_values(const Values &values, const Options &options = {}) {
  return put_tree({leaf_of("", values)}, options);
}

std::vector<Values> widened(std::vector<Values> sources, int32_t type) {
  for (Values &source : sources)
    source = converted(source, type);
  return sources;
}

} // namespace

PROMISE(weights_nan_and_wider_types_work_on_plain_arrays, "host sim gpu") {
  for (const Options &route : each_route()) {
    for (const int32_t type : {GPUFERRY_F32, GPUFERRY_F64, GPUFERRY_I16}) {
      // More than one launch takes.
      const size_t count = type == GPUFERRY_F32 ? 70 : 3;
      const std::vector<Spec> specs = series({type, {37, 9}}, count);
      const Words keys = put_all(specs, route);
      const std::vector<Values> wide = widened(values_of(specs), GPUFERRY_F64);
      std::vector<double> weights;
      for (size_t at = 0; at < count; ++at)
        weights.push_back(0.1 * static_cast<double>((at + 2) % 4));
      for (const int32_t op : {GPUFERRY_SUM, GPUFERRY_MEAN, GPUFERRY_NANSUM, GPUFERRY_NANMEAN}) {
        INFO(type_name(type), ", operation ", op, ", routes ", route.raw.routes);
        const std::vector<Values> own = type == GPUFERRY_I16 ? wide : values_of(specs);
        SAME(reduced(op, keys, {}, Extras(route).weights(weights)), plain_weighted(op, own, weights));
        SAME(reduced(op, keys, {}, Extras(route).type(GPUFERRY_F64)), plain_weighted(op, wide));
        SAME(reduced(op, keys, on_host, Extras(route).type(GPUFERRY_F64).weights(weights)),
             plain_weighted(op, wide, weights));
      }
      SAME(reduced(GPUFERRY_MAX, keys, {}, Extras(route).type(GPUFERRY_F64)),
           plain_fold(GPUFERRY_MAX, 0, wide));
    }
  }
}

PROMISE(wider_type_keeps_a_sum_from_wrapping, "host sim gpu") {
  const Words keys(3, put_values(matrix_of(GPUFERRY_U8, 1, {200, 1})));
  SAME(reduced(GPUFERRY_SUM, keys, {}, Extras().type(GPUFERRY_I32)), matrix_of(GPUFERRY_I32, 1, {600, 3}));
  SAME(reduced(GPUFERRY_PROD, keys, {}, Extras().type(GPUFERRY_U64)), matrix_of(GPUFERRY_U64, 1, {8e6, 1}));
  const Array target({GPUFERRY_I8, {1, 2}}, place());
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 3, target, Extras().type(GPUFERRY_I8)),
          INVALID_ARGUMENT, "uint8", "int8", "wider");
}

PROMISE(mean_of_no_terms_is_nan, "host sim gpu") {
  const Words keys{put_values(matrix_of(GPUFERRY_F32, 1, {NAN, NAN, 1})),
                   put_values(matrix_of(GPUFERRY_F32, 1, {NAN, 4, 2}))};
  SAME(reduced(GPUFERRY_NANMEAN, keys), matrix_of(GPUFERRY_F32, 1, {NAN, 4, 1.5}));
  SAME(reduced(GPUFERRY_NANSUM, keys), matrix_of(GPUFERRY_F32, 1, {0, 4, 3}));
  SAME(reduced(GPUFERRY_MEAN, keys, {}, Extras().weights({0, 0})),
       matrix_of(GPUFERRY_F32, 1, {NAN, NAN, NAN}));
}

PROMISE(trees_take_weights_a_type_and_an_operation_for_each_branch, "host sim gpu") {
  const std::vector<Leaves> trees{model_leaves(1), model_leaves(2), model_leaves(6)};
  const std::vector<double> weights{0.3, 2, 5};
  for (const Options &route : each_route()) {
    const Words keys{put_tree(trees[0], route), put_tree(trees[1], route), put_tree(trees[2], route)};
    const Contents means = plain_tree_fold(GPUFERRY_MEAN, trees, weights);
    SAME_TREE(reduced_tree(GPUFERRY_MEAN, keys, Extras(route).weights(weights)), means);
    SAME_TREE(reduced_tree(GPUFERRY_NANMEAN, keys, Extras(route).weights(weights)), means);
    SAME_TREE(reduced_tree(GPUFERRY_SUM, keys, Extras(route).weights(weights)),
              plain_tree_fold(GPUFERRY_SUM, trees, weights));
    SAME_TREE(reduced_tree(GPUFERRY_MEAN, keys, Extras(route).type(GPUFERRY_F64)),
              leaf_by_leaf(trees, [](const auto &all) {
                return plain_weighted(GPUFERRY_MEAN, widened(all, GPUFERRY_F64));
              }));

    Contents expected = means;
    for (const auto &[path, op] : {std::pair{"norm/1", GPUFERRY_MAX}, {"mask", GPUFERRY_MIN}})
      expected.at(path) = plain_tree_fold(op, trees).at(path);
    expected.at("loss") = plain_tree_fold(GPUFERRY_SUM, trees, weights).at("loss");
    Extras by_branch(route);
    by_branch.weights(weights).operations(
        {{"net", "mean"}, {"norm/0", "nanmean"}, {"norm/1", "max"}, {"mask", "min"}, {"loss", "sum"}});
    SAME_TREE(reduced_tree(GPUFERRY_BY_BRANCH, keys, by_branch), expected);
  }
}

PROMISE(mean_of_integers_in_a_tree_is_rounded_to_their_type, "host sim gpu") {
  const auto with = [](const std::vector<double> &steps) {
    return put_tree({leaf_of("n", matrix_of(GPUFERRY_I8, 1, steps))});
  };
  const Words keys{with({0, 1, -2, 127}), with({1, 2, -3, 127})};
  SAME(reduced_tree(GPUFERRY_MEAN, keys).at("n"), matrix_of(GPUFERRY_I8, 1, {0, 2, -2, 127}));
  SAME(reduced_tree(GPUFERRY_MEAN, keys, Options().flags(GPUFERRY_SATURATE)).at("n"),
       matrix_of(GPUFERRY_I8, 1, {1, 2, -3, 127}));
}

PROMISE(one_branch_or_one_box_can_be_read_and_imported, "host sim gpu") {
  const Leaves leaves = model_leaves(3);
  const Contents all = contents_of(leaves);
  const std::vector<double> w = numbers_of(all.at("net/w"));
  std::vector<double> box;
  for (const int column : {16, 11, 6})
    for (const int row : {2, 3, 4, 5})
      box.push_back(w[31 * column + row]);
  const std::vector<gpuferry_slice> slices{{2, 4, 0}, {16, 3, -5}};

  for (const Options &route : each_route()) {
    const Options known = route.flags(GPUFERRY_TREES);
    const std::string key = put_tree(leaves, route),
                      rows = put_values(in_order(all.at("net/w"), GPUFERRY_ROW_MAJOR), route);
    const Contents net{{"w", all.at("net/w")}, {"b", all.at("net/b")}};
    SAME_TREE(get_tree(key, Extras(route).path({"net"})), net);
    SAME_TREE(get_tree(key, Extras(route).path({"unit"})), Contents{{"", all.at("unit")}});
    SAME_TREE(Tree(Buffer::import(key, place(), Extras(known).path({"net"})).view()).contents(), net);
    // A branch that is an array is a plain one, which needs no flag.
    SAME(get(key, {}, Extras(route).path({"norm", "0"})), all.at("norm/0"));
    SAME(Buffer::import(key, place(), Extras(route).path({"norm", "1"})).values(), all.at("norm/1"));

    const Values expected = matrix_of(GPUFERRY_F32, 4, box);
    SAME(get(key, {}, Extras(route).path({"net", "w"}).part(slices)), expected);
    SAME(Buffer::import(key, place(), Extras(route).path({"net", "w"}).part(slices)).values(), expected);
    SAME(get(rows, on_host, Extras(route).part(slices)), in_order(expected, GPUFERRY_ROW_MAJOR));
    SAME(get(key, {}, Extras(route).path({"net", "w"}).part({{0, -1, 0}, {1, 1, 0}})),
         matrix_of(GPUFERRY_F32, 31, {w.begin() + 31, w.begin() + 62}));
    CHECK(get(rows, {}, Extras(route).part({{5, 0, 0}})).spec.count() == 0);
  }
}

PROMISE(tiles_fold_into_one_larger_result, "host sim gpu") {
  for (const Options &route : each_route()) {
    const Words keys{
        put_values(matrix_of(GPUFERRY_F32, 2, {1, 2, 3, 4}), route),
        put_values(in_order(matrix_of(GPUFERRY_F32, 2, {8, 6, 7, NAN}), GPUFERRY_ROW_MAJOR), route),
        put_values(matrix_of(GPUFERRY_F32, 1, {-9}), route)};
    const std::vector<uint64_t> at{0, 0, 1, 1, 0, 2};
    const auto check = [&](int32_t op, const Extras &extras, int32_t type,
                           const std::vector<double> &numbers) {
      SAME(reduced(op, keys, {}, extras), matrix_of(type, 3, numbers));
    };
    check(GPUFERRY_SUM, Extras(route).tiles(at), GPUFERRY_F32, {1, 2, 0, 3, 12, 6, -9, 7, NAN});
    check(GPUFERRY_MEAN, Extras(route).tiles(at, {3, 4}), GPUFERRY_F32,
          {1, 2, 0, 3, 6, 6, -9, 7, NAN, 0, 0, 0});
    check(GPUFERRY_MAX, Extras(route).tiles(at), GPUFERRY_F32, {1, 2, 0, 3, 8, 6, -9, 7, NAN});
    check(GPUFERRY_PROD, Extras(route).tiles(at), GPUFERRY_F32, {1, 2, 0, 3, 32, 6, -9, 7, NAN});
    check(GPUFERRY_NANMEAN, Extras(route).tiles(at).weights({1, 3, 2}).type(GPUFERRY_F64), GPUFERRY_F64,
          {1, 2, 0, 3, 7, 6, -9, 7, NAN});
  }
}

PROMISE(many_overlapping_tiles_give_the_mean_of_what_covers_each_element, "host sim gpu") {
  constexpr int64_t rows = 90, columns = 70;
  for (const Options &route : each_route()) {
    std::vector<double> sums(rows * columns), covers(rows * columns);
    std::vector<uint64_t> at;
    Words keys;
    for (int64_t tile = 0; tile < 60; ++tile) {
      const int64_t top = tile * 37 % 50, left = tile * 11 % 40, height = 1 + tile * 7 % 40,
                    width = 30 - tile % 9;
      std::vector<double> numbers;
      for (int64_t index = 0; index < height * width; ++index) {
        const int64_t position = (left + index / height) * rows + top + index % height;
        sums[position] += numbers.emplace_back((index + tile) % 100);
        ++covers[position];
      }
      keys.push_back(put_values(matrix_of(GPUFERRY_U8, height, numbers), route));
      at.insert(at.end(), {static_cast<uint64_t>(top), static_cast<uint64_t>(left)});
    }
    for (size_t index = 0; index < sums.size(); ++index)
      sums[index] /= std::max(covers[index], 1.0);
    SAME(reduced(GPUFERRY_MEAN, keys, {}, Extras(route).tiles(at, {rows, columns})),
         matrix_of(GPUFERRY_F64, rows, sums));
  }
}

PROMISE(large_tiles_that_are_folded_block_by_block_leave_no_seam, "host sim gpu") {
  constexpr int64_t side = 300, step = 280, count = 5, whole = step * count + side;
  std::vector<double> sums(whole * whole);
  std::vector<uint64_t> at;
  Words keys;
  for (int64_t tile = 0; tile < 2 * count; ++tile) {
    const int64_t top = tile % count * step + tile / count * 7,
                  left = (tile * 3 % count + tile / count) * step;
    std::vector<double> numbers;
    for (int64_t index = 0; index < side * side; ++index)
      sums[(left + index / side) * whole + top + index % side] += numbers.emplace_back((index + tile) % 50);
    keys.push_back(put_values(matrix_of(GPUFERRY_U8, side, numbers)));
    at.insert(at.end(), {static_cast<uint64_t>(top), static_cast<uint64_t>(left)});
  }
  SAME(reduced(GPUFERRY_SUM, keys, {}, Extras().tiles(at, {whole, whole})),
       matrix_of(GPUFERRY_U8, whole, sums));
}

PROMISE(bad_fold_options_are_refused_and_release_nothing, "host sim") {
  const Words arrays = put_all(series(small, 2)), trees{put_tree(model_leaves(1)), put_tree(model_leaves(2))};
  const Array target(small, place());
  const Tree tree(model_leaves(1));
  const auto fold = [&](int32_t op, const Extras &extras) {
    return gpuferry_reduce(space(), op, Keys(arrays), 2, target, extras);
  };
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).weights({1})), INVALID_ARGUMENT, "1 weight", "2");
  for (const double bad : {-1.0, double{NAN}, double{INFINITY}})
    REFUSED(fold(GPUFERRY_MEAN, Extras(releasing).weights({1, bad})), INVALID_ARGUMENT, "weight 2 of 2");
  REFUSED(fold(GPUFERRY_MAX, Extras(releasing).weights({1, 2})), INVALID_ARGUMENT, "sum or a mean", "max");
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).type(99)), INVALID_ARGUMENT, "99");
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).type(GPUFERRY_F64)), MISMATCH, "double", "single");
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).tiles({0, 0, 0})), INVALID_ARGUMENT, "3 numbers");
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).tiles({0, 0, 1, 0}, {37, 29})), MISMATCH, "key 2 of 2",
          "1 past");
  REFUSED(fold(GPUFERRY_SUM, Extras(releasing).tiles({0, 0, UINT64_MAX, 0})), INVALID_ARGUMENT, "overflows");
  REFUSED(fold(GPUFERRY_BY_BRANCH, Extras(releasing)), INVALID_ARGUMENT, "none was given");

  const auto by_branch = [&](const std::map<std::string, std::string> &operations) {
    return gpuferry_reduce(space(), GPUFERRY_BY_BRANCH, Keys(trees), 2, tree,
                           Extras(releasing).operations(operations));
  };
  REFUSED(by_branch({{"net", "sum"}}), INVALID_ARGUMENT, ".norm[0]", "no operation");
  REFUSED(by_branch({{"net", "total"}}), INVALID_ARGUMENT, ".net", "total");
  REFUSED(by_branch({{"nett", "sum"}}), MISMATCH, ".nett", ".net");
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(trees), 2, tree, Extras(releasing).tiles({0, 0})),
          MISMATCH, "tiles must be arrays");

  const auto read = [&](const std::string &key, const Extras &extras) {
    return gpuferry_read(space(), key.c_str(), target, extras);
  };
  REFUSED(read(trees[0], Extras(releasing).path({"net", "x"})), MISMATCH, ".net.x", ".net.w");
  REFUSED(read(trees[0], Extras(releasing).path({"norm", "2"})), MISMATCH, "2 items");
  REFUSED(read(trees[0], Extras(releasing).part({{0, 1, 0}})), MISMATCH, "only an array");
  REFUSED(read(arrays[0], Extras(releasing).path({"x"})), MISMATCH, ".x");
  for (const gpuferry_slice &outside :
       {gpuferry_slice{37, 1, 0}, {0, 38, 0}, {1, 2, -2}, {0, INT64_MAX, INT64_MAX}})
    REFUSED(read(arrays[0], Extras(releasing).part({outside})), INVALID_ARGUMENT, "outside", "37x29");
  CHECK(listed_tickets().size() == 4);
}

// Ignoring one would give a wrong result that looks right.
PROMISE(option_that_a_call_cannot_follow_is_refused, "host") {
  const Words keys = put_all(series(small, 2));
  const Array array(small, place()), twice({small.type, {74, 29}}, place());
  gpuferry_ticket total{};
  MUST(gpuferry_new_total(space(), nullptr, GPUFERRY_SUM, nullptr, &total));
  REFUSED(gpuferry_concat(space(), 0, Keys(keys), 2, twice, Extras().weights({1, 2})), INVALID_ARGUMENT,
          "weights");
  REFUSED(gpuferry_read(space(), keys[0].c_str(), array, Extras().weights({2})), INVALID_ARGUMENT, "weights");
  REFUSED(gpuferry_read(space(), keys[0].c_str(), array, Extras().tiles({1, 1})), INVALID_ARGUMENT, "tiles");
  REFUSED(gpuferry_accumulate(space(), total.text, array, Extras().tiles({1, 1})), INVALID_ARGUMENT, "tiles");
}
