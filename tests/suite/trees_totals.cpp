// Totals of trees, and totals with weights, wider types, or operations that leave out NaN.
#include "support/long_work.hpp"
#include "support/totals.hpp"
#include "support/trees.hpp"

#include <cmath>

namespace {

void add_model(const std::string &total, uint64_t seed, double weight) {
  Leaves leaves = model_leaves(seed);
  if (seed % 2 == 0) {
    leaves[0] = leaf_of(leaves[0].path, in_order(*leaves[0].values, GPUFERRY_ROW_MAJOR));
    leaves[1].device = GPUFERRY_HOST;
    std::swap(leaves.front(), leaves.back());
  }
  MUST(try_add_tree(total, leaves, Extras().weights({weight})));
}

// Two rounds, each with two additions here and two from another process.
void check_model_total(int32_t op, const Options &options, const std::vector<double> &weights,
                       const std::function<Contents(const std::vector<Leaves> &)> &expected) {
  INFO("operation ", op);
  const std::string total = new_total(op, options);
  Worker worker;
  for (const uint64_t first : {1, 12}) {
    std::vector<Leaves> trees;
    for (const uint64_t at : {0, 1, 2, 3}) {
      trees.push_back(model_leaves(first + at));
      if (at % 2 == 0)
        add_model(total, first + at, weights[at]);
      else
        worker.call(add_model, total, first + at, weights[at]);
    }
    SAME_TREE(collected_tree(total, 4), expected(trees));
  }
}

void check_model_totals() {
  const std::vector<double> ones(4, 1), weights{0.5, 1, 4, 2};
  for (const int32_t op : {GPUFERRY_SUM, GPUFERRY_MAX})
    check_model_total(op, {}, ones, [&](const auto &trees) { return plain_tree_fold(op, trees); });
  for (const int32_t op : {GPUFERRY_MEAN, GPUFERRY_NANMEAN})
    check_model_total(op, {}, weights,
                      [&](const auto &trees) { return plain_tree_fold(GPUFERRY_MEAN, trees, weights); });
  check_model_total(GPUFERRY_SUM, Extras().type(GPUFERRY_F64), weights, [&](const auto &trees) {
    return leaf_by_leaf(trees, [&](std::vector<Values> all) {
      for (Values &one : all)
        one = converted(one, GPUFERRY_F64);
      return plain_weighted(GPUFERRY_SUM, all, weights);
    });
  });
  Extras by_branch;
  by_branch.operations({{"net", "nanmean"}, {"norm", "mean"}, {"mask", "min"}, {"loss", "sum"}});
  check_model_total(GPUFERRY_BY_BRANCH, by_branch, weights, [&](const auto &trees) {
    Contents expected = plain_tree_fold(GPUFERRY_MEAN, trees, weights);
    expected.at("mask") = plain_tree_fold(GPUFERRY_MIN, trees).at("mask");
    expected.at("loss") = plain_tree_fold(GPUFERRY_SUM, trees, weights).at("loss");
    return expected;
  });
}

} // namespace

PROMISE(totals_of_trees_take_weights_types_and_branches, "host sim gpu") { check_model_totals(); }

PROMISE(totals_of_trees_need_no_vmm, "sim") {
  simulate({{"VMM", "off"}});
  check_model_totals();
}

// The sum of two is the same in either order.
PROMISE(totals_of_random_trees_fold_leaf_by_leaf, "host sim gpu") {
  for (uint64_t seed = 60; seed < (backend() == Backend::sim ? 68 : 90); ++seed) {
    INFO("seed ", seed);
    const int32_t op = seed % 2 == 0 ? GPUFERRY_SUM : GPUFERRY_MEAN;
    const std::vector<Leaves> trees{random_leaves(seed, 0), random_leaves(seed, seed % 3 == 0 ? 6 : 1)};
    const std::string total = new_total(op);
    for (const Leaves &tree : trees)
      MUST(try_add_tree(total, tree));
    SAME_TREE(collected_tree(total, 2, [&](Leaves &leaves) { scatter(leaves, seed); }),
              plain_tree_fold(op, trees));
    release(total);
  }
}

PROMISE(totals_of_arrays_take_weights_types_and_leave_out_nan, "host sim gpu") {
  const Spec like{GPUFERRY_F32, {4}};
  const std::vector<Values> sources{values_from(like, {NAN, 1, 2, INFINITY}),
                                    values_from(like, {NAN, NAN, 5, -HUGE_VAL}),
                                    values_from(like, {NAN, 3, 7, 1})};
  const std::vector<double> weights{1, 0.5, 2};
  Worker worker;
  for (const int32_t op : {GPUFERRY_SUM, GPUFERRY_MEAN, GPUFERRY_NANSUM, GPUFERRY_NANMEAN}) {
    for (const int32_t type : {0, GPUFERRY_F64}) {
      INFO("operation ", op, ", type ", type);
      const std::string total = new_total(op, Extras().type(type));
      std::vector<Values> terms;
      for (size_t at = 0; at < 3; ++at) {
        terms.push_back(converted(sources[at], type ? type : like.type));
        const TreeLeaf leaf = leaf_of("", sources[at], at == 2 ? GPUFERRY_HOST : place());
        MUST(try_add_tree(total, {leaf}, Extras().weights({weights[at]})));
      }
      SAME(collected(total, 3), plain_weighted(op, terms, weights));
      // The weights start again too.
      MUST(try_add_tree(total, {leaf_of("", sources[2])}));
      SAME(collected(total, 1), plain_weighted(op, {terms[2]}));
    }
  }
}

PROMISE(total_takes_numbers_of_mixed_types, "host sim") {
  for (const std::string path : {"x", ""}) {
    const std::string total = new_total();
    for (const TreeLeaf &leaf : {number_leaf(path, GPUFERRY_I64, 2), number_leaf(path, GPUFERRY_F64, 0.5),
                                 leaf_of(path, values_from({GPUFERRY_F32, {1}}, {4}))})
      MUST(try_add_tree(total, {leaf}));
    SAME(collected_tree(total, 3).at(path), values_from({GPUFERRY_F64, {}}, {6.5}));
  }
}

PROMISE(addition_that_does_not_fit_a_total_of_trees_changes_nothing, "host sim gpu") {
  const std::string total = new_total();
  MUST(try_add_tree(total, model_leaves(1)));
  const auto changed = [](size_t at, const TreeLeaf &leaf) {
    Leaves leaves = model_leaves(2);
    leaves[at] = leaf;
    return leaves;
  };
  REFUSED(try_add_tree(total, changed(1, {"net/b", {GPUFERRY_F32, {18}}})), MISMATCH, ".net.b", "17", "18");
  REFUSED(try_add_tree(total, changed(1, {"net/c", {GPUFERRY_F32, {17}}})), MISMATCH, ".net.b");
  REFUSED(try_add_tree(total, changed(6, text_leaf("unit", "bits"))), MISMATCH, ".unit", "nats", "bits");
  REFUSED(try_add(total, small), MISMATCH, "a map", "37x29");
  REFUSED(try_add_tree(total, model_leaves(2), Extras().weights({2})), INVALID_ARGUMENT, ".norm[1]",
          "weight");
  REFUSED(try_collect(total, 1, small), MISMATCH, "tree");
  const Tree wrong(changed(1, {"net/b", {GPUFERRY_F32, {18}}}));
  REFUSED(gpuferry_collect(space(), total.c_str(), 1, wrong, nullptr, nullptr), MISMATCH, ".net.b");
  MUST(try_add_tree(total, model_leaves(2)));
  SAME_TREE(collected_tree(total, 2), plain_tree_fold(GPUFERRY_SUM, {model_leaves(1), model_leaves(2)}));

  // A new round may have new text, but no other shapes.
  const Leaves next = changed(6, text_leaf("unit", "bits"));
  REFUSED(try_add_tree(total, changed(1, {"net/b", {GPUFERRY_F32, {18}}})), MISMATCH, ".net.b");
  MUST(try_add_tree(total, next));
  SAME_TREE(collected_tree(total, 1), plain_tree_fold(GPUFERRY_SUM, {next}));
}

PROMISE(tree_behind_a_long_kernel_holds_up_no_collector_and_counts_once, "sim gpu") {
  const std::vector<Leaves> trees{model_leaves(1), model_leaves(3), model_leaves(5)};
  const Array fresh(trees[2][0].spec, 0), late(trees[2][0].spec, 0);
  upload(fresh.view(), *trees[2][0].values);
  const Tree source(trees[2]);
  MUST(gpuferry_tree_set_array(source.filled().handle(), source.find("net/w"), late));
  Worker collector;
  for (const bool is_collected_meanwhile : {false, true}) {
    const std::string total = new_total(GPUFERRY_NANMEAN);
    add_model(total, 1, 1);
    add_model(total, 3, 2);
    poison(late.view());
    LongWork work;
    work.start();
    work.then_copy(late, fresh);
    work.begin([&](const Options &own) {
      return gpuferry_accumulate(space(), total.c_str(), source, Extras(own).weights({4}));
    });
    if (is_collected_meanwhile)
      collector.call(
          +[](const std::string &key) {
            SAME_TREE(collected_tree(key, 2),
                      plain_tree_fold(GPUFERRY_MEAN, {model_leaves(1), model_leaves(3)}, {1, 2}));
          },
          total);
    MUST(work.finish());
    if (is_collected_meanwhile)
      SAME_TREE(collected_tree(total, 1), contents_of(trees[2]));
    else
      SAME_TREE(collected_tree(total, 3), plain_tree_fold(GPUFERRY_MEAN, trees, {1, 2, 4}));
  }
}

PROMISE(total_of_trees_adds_large_leaves_where_they_lie, "host sim gpu") {
  const auto leaves = [](uint64_t seed) {
    return Leaves{{"a", {GPUFERRY_U32, {5}, seed}},
                  {"b", {GPUFERRY_U32, {MiB + 3}, seed}},
                  {"c", {GPUFERRY_U32, {9}, seed}}};
  };
  const std::string total = new_total();
  for (const uint64_t seed : {1, 2})
    MUST(try_add_tree(total, leaves(seed)));
  SAME_TREE(collected_tree(total, 2), plain_tree_fold(GPUFERRY_SUM, {leaves(1), leaves(2)}));
}
