// Trees travel and combine as their leaves do, one by one, on every route.
#include "support/trees.hpp"
#include "support/long_work.hpp"
#include "support/suite.hpp"
#include "support/totals.hpp"

namespace {

constexpr uint64_t variant_count = 4;

std::string put_random_tree(uint64_t seed, uint64_t variant, int32_t gpu, const Options &options) {
  Leaves leaves = random_leaves(seed, variant);
  gpu_leaves_to(gpu)(leaves);
  return put_tree(leaves, options);
}

bool has_complex_leaf(const std::vector<Leaves> &trees) {
  return std::any_of(trees[0].begin(), trees[0].end(),
                     [](const TreeLeaf &leaf) { return is_complex(leaf.spec.type); });
}

// One process exports from `from`, and this one reads, folds and joins onto `to`.
void check_random_trees(uint64_t first_seed, uint64_t count, int32_t from, int32_t to,
                        const Options &options) {
  Worker exporter;
  for (uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    INFO("seed ", seed);
    std::vector<Leaves> trees;
    Words keys;
    for (uint64_t index = 0; index < variant_count; ++index) {
      // Every third family is all alike, as the workers of one program are.
      const uint64_t variant = seed % 3 == 0 ? 6 * index : index;
      trees.push_back(random_leaves(seed, variant));
      keys.push_back(exporter.call(put_random_tree, seed, variant, from, options));
    }
    const Arrange arrange = [&](Leaves &leaves) {
      if (seed % 2 == 1)
        scatter(leaves, seed);
      gpu_leaves_to(to)(leaves);
    };
    for (const size_t index : {0, 1})
      SAME_TREE(get_tree(keys[index], options, arrange), contents_of(trees[index]));
    for (const int32_t op : all_ops) {
      INFO(op_name(op));
      if (!has_complex_leaf(trees) || (op != GPUFERRY_MIN && op != GPUFERRY_MAX))
        SAME_TREE(reduced_tree(op, keys, options, arrange), plain_tree_fold(op, trees));
    }
    const int axis = static_cast<int>(seed % 3);
    SAME_TREE(joined_tree(axis, keys, arrange),
              leaf_by_leaf(trees, [&](const std::vector<Values> &all) { return plain_concat(axis, all); }));
    for (const std::string &key : keys)
      release(key);
  }
}

// Larger than a lane of the pipeline, and with more leaves than one launch takes.
Leaves wide_leaves(uint64_t seed) {
  Leaves leaves{{"big", {GPUFERRY_F32, {1031, 1500}, seed}}, {"odd", {GPUFERRY_I32, {70'001}, seed}}};
  for (int64_t at = 0; at < 180; ++at)
    leaves.push_back({"layers/" + std::to_string(at), {GPUFERRY_F32, {1 + at * at % 300}, seed + 9 * at}});
  return leaves;
}

void check_wide_trees(int32_t from, uint32_t route) {
  Worker exporter;
  const auto put_wide = +[](uint64_t seed, int32_t gpu) {
    Leaves leaves = wide_leaves(seed);
    gpu_leaves_to(gpu)(leaves);
    return put_tree(leaves);
  };
  const Words keys{exporter.call(put_wide, 1, from), exporter.call(put_wide, 2, from)};
  const Options options = Options().routes(route);
  SAME_TREE(get_tree(keys[0], options), contents_of(wide_leaves(1)));
  CHECK(gpuferry_last_routes() == route);
  SAME_TREE(reduced_tree(GPUFERRY_MEAN, keys, Extras(options).weights({3, 0.1})),
            plain_tree_fold(GPUFERRY_MEAN, {wide_leaves(1), wide_leaves(2)}, {3, 0.1}));
  CHECK(gpuferry_last_routes() == route);
}

} // namespace

PROMISE(random_trees_travel_and_combine_leaf_by_leaf, "host sim gpu") {
  check_random_trees(1, backend() == Backend::sim ? 9 : 30, place(), place(), resident());
}

PROMISE(many_random_trees_travel_and_combine_leaf_by_leaf, "host sim long") {
  check_random_trees(100, 300, place(), place(), resident());
}

PROMISE(random_trees_have_the_same_bits_staged_or_through_the_host, "sim gpu") {
  check_random_trees(31, 3, 0, 0, Options().routes(staged));
  check_random_trees(34, 3, 0, 0, Options().routes(by_host));
  check_random_trees(37, 3, 0, GPUFERRY_HOST, resident());
}

PROMISE(random_trees_have_the_same_bits_from_a_peer, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}});
  check_random_trees(40, 3, 1, 0, resident());
  check_wide_trees(1, peer);
}

PROMISE(random_trees_have_the_same_bits_without_vmm, "sim") {
  simulate({{"VMM", "off"}});
  check_random_trees(43, 3, 0, 0, {});
  check_wide_trees(0, by_host);
}

PROMISE(wide_trees_have_the_same_bits_in_place_and_staged, "host sim gpu") {
  check_wide_trees(place(), direct_route());
  if (backend() != Backend::host)
    check_wide_trees(0, staged);
}

// The library works on 4,096 arrays at a time.
PROMISE(tree_of_several_batches_travels_and_combines_whole, "host sim gpu") {
  constexpr int64_t count = 2 * 4096 + 1;
  const std::vector<Spec> specs = series({GPUFERRY_F32, {3, count}}, 2);
  const Words keys{"first", "second"};
  const std::string total = new_total();
  for (const size_t index : {0, 1}) {
    const Array source(specs[index], place());
    source.filled();
    MUST(gpuferry_export(space(), keys[index].c_str(), columns_of(source), resident(), nullptr));
    MUST(gpuferry_accumulate(space(), total.c_str(), columns_of(source), nullptr));
  }
  const auto result_of = [](int64_t rows, const std::function<gpuferry_status(const Tree &)> &call) {
    const Array target({GPUFERRY_F32, {rows, count}}, place());
    MUST(call(columns_of(target)));
    return target.values();
  };
  const auto read = [&](const Tree &target) { return gpuferry_read(space(), "first", target, nullptr); };
  const auto sum = [&](const Tree &target) {
    return gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 2, target, nullptr);
  };
  const auto join = [&](const Tree &target) {
    return gpuferry_concat(space(), 0, Keys(keys), 2, target, nullptr);
  };
  const auto collect = [&](const Tree &target) {
    return gpuferry_collect(space(), total.c_str(), 2, target, nullptr, nullptr);
  };
  SAME(result_of(3, read), specs[0]);
  SAME(result_of(3, sum), sum_of(specs));
  SAME(result_of(6, join), plain_concat(0, values_of(specs)));
  SAME(result_of(3, collect), sum_of(specs));

  // A bad array in the last batch is found before the first is written.
  const Array target({GPUFERRY_F32, {3, count}}, place()), spare({GPUFERRY_F32, {4}}, place());
  const Values before = target.filled().values();
  const Tree tree = columns_of(target);
  const gpuferry_array unaligned = Spec{GPUFERRY_F32, {3}}.at(static_cast<char *>(spare.data()) + 1, place());
  MUST(gpuferry_tree_set_array(tree.handle(), count, &unaligned));
  REFUSED(sum(tree), BAD_POINTER, "[8192]", "aligned");
  SAME(target.values(), before);
}

PROMISE(tree_may_lie_on_two_gpus, "sim") {
  simulate({{"GPUS", "2"}});
  const Arrange spread = [](Leaves &leaves) {
    for (size_t at = 0; at < leaves.size(); ++at)
      if (leaves[at].device != GPUFERRY_HOST)
        leaves[at].device = static_cast<int32_t>(at % 2);
  };
  for (const uint64_t seed : {50, 51}) {
    std::vector<Leaves> trees{random_leaves(seed, 0), random_leaves(seed, 1)};
    std::for_each(trees.begin(), trees.end(), spread);
    const Words keys{put_tree(trees[0], resident()), put_tree(trees[1])};
    SAME_TREE(get_tree(keys[1], {}, spread), contents_of(trees[1]));
    SAME_TREE(reduced_tree(GPUFERRY_SUM, keys, {}, spread), plain_tree_fold(GPUFERRY_SUM, trees));

    gpuferry_ticket total{};
    MUST(gpuferry_new_total(space(), nullptr, GPUFERRY_SUM, nullptr, &total));
    for (const Leaves &tree : trees)
      MUST(try_add_tree(total.text, tree));
    SAME_TREE(collected_tree(total.text, 2, spread), plain_tree_fold(GPUFERRY_SUM, trees));
  }
}

PROMISE(tree_keeps_its_keys_classes_shapes_and_sparse_arrays, "host sim gpu") {
  const Tree tree;
  const Array indices({GPUFERRY_I64, {2, 5}}, place()), values({GPUFERRY_F64, {5}}, place());
  const std::string odd("a\0/\"%s", 6);
  const auto add_node = [&](int32_t kind, size_t parent, const char *name, const gpuferry_array &array = {}) {
    gpuferry_node node{};
    node.kind = kind;
    node.parent = parent;
    node.name = node.text = name;
    node.name_bytes = node.text_bytes = name == odd.c_str() ? odd.size() : 0;
    node.index = -7;
    node.class_name = kind == GPUFERRY_NODE_LIST ? "cell" : nullptr;
    node.array = array;
    MUST(tree.try_add(node));
  };
  add_node(GPUFERRY_NODE_MAP, 0, nullptr);
  add_node(GPUFERRY_NODE_LIST, 0, "z", Spec{0, {1, 2}}.at(nullptr, 0));
  add_node(GPUFERRY_NODE_SPARSE, 0, "a", Spec{0, {900, 800}}.at(nullptr, 0));
  add_node(GPUFERRY_NODE_TEXT, 0, odd.c_str());
  add_node(GPUFERRY_NODE_NOTHING, 0, nullptr);
  add_node(GPUFERRY_NODE_MAP, 1, nullptr);
  add_node(GPUFERRY_NODE_LIST, 1, nullptr);
  add_node(GPUFERRY_NODE_ARRAY, 2, "values", values.filled().view());
  add_node(GPUFERRY_NODE_ARRAY, 2, "indices", indices.filled().view());
  MUST(gpuferry_export(space(), "tree", tree, nullptr, nullptr));

  const auto spell = +[](const Tree &own) {
    std::string text;
    for (size_t number = 0; number < gpuferry_tree_count(own.handle()); ++number) {
      const gpuferry_node node = own.node(number);
      for (const int64_t field : {int64_t{node.kind}, static_cast<int64_t>(node.parent), node.index,
                                  node.array.shape[0], node.array.shape[1]})
        text += std::to_string(field) + " ";
      text += (node.name ? std::string(node.name, node.name_bytes) : "-") + node.class_name +
              std::string(node.text, node.text_bytes) + "\n";
    }
    return text;
  };
  close_space(); // so that the description comes from the keeper
  const Buffer imported = Buffer::import("tree", place(), with_trees);
  const Tree arrived(imported.view());
  CHECK(spell(arrived) == spell(tree));
  CHECK(std::string(arrived.node(3).text, 6) == odd);
  CHECK(arrived.node(arrived.find("-7")).kind == GPUFERRY_NODE_NOTHING);
  SAME(download(arrived.node(arrived.find("a/values")).array), values.values());
  SAME(download(arrived.node(arrived.find("a/indices")).array), indices.values());

  const Words keys{"tree", "tree"};
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 2, tree, nullptr), INVALID_ARGUMENT, ".a",
          "sparse");
  REFUSED(gpuferry_concat(space(), 0, Keys(keys), 2, tree, nullptr), INVALID_ARGUMENT, ".a", "import them");
}

PROMISE(numbers_of_mixed_types_meet_in_a_wider_one, "host sim gpu") {
  const auto with = [](const TreeLeaf &leaf) { return put_tree({leaf, text_leaf("unit", "s")}); };
  const Words keys{with(number_leaf("x", GPUFERRY_I64, 2)), with(number_leaf("x", GPUFERRY_F64, 0.5)),
                   with(number_leaf("x", GPUFERRY_BOOL, 1))};
  SAME(reduced_tree(GPUFERRY_SUM, keys).at("x"), values_from({GPUFERRY_F64, {}}, {3.5}));
  SAME(reduced_tree(GPUFERRY_MIN, keys).at("x"), values_from({GPUFERRY_F64, {}}, {0.5}));
  SAME(reduced_tree(GPUFERRY_SUM, {keys[0], keys[2]}).at("x"), values_from({GPUFERRY_I64, {}}, {3}));
  SAME(joined_tree(0, keys).at("x"), values_from({GPUFERRY_F64, {3}}, {2, 0.5, 1}));
  const std::string array = with(leaf_of("x", values_from({GPUFERRY_F32, {1, 1}}, {0.25})));
  SAME(reduced_tree(GPUFERRY_SUM, {keys[0], array}).at("x"), values_from({GPUFERRY_F32, {}}, {2.25}));

  // Alone, a number is a tree too.
  const Words bare{put_tree({number_leaf("", GPUFERRY_I64, 2)}),
                   put_tree({number_leaf("", GPUFERRY_I64, 5)})};
  SAME(reduced_tree(GPUFERRY_MEAN, bare).at(""), values_from({GPUFERRY_F64, {}}, {3.5}));
}

PROMISE(trees_of_unequal_lengths_are_joined_leaf_by_leaf, "host sim gpu") {
  std::vector<Leaves> trees;
  Words keys;
  for (const int64_t rows : {3, 0, 70}) {
    const auto seed = static_cast<uint64_t>(rows);
    trees.push_back({{"x", {GPUFERRY_F16, {rows, 9}, seed}},
                     {"some/y", {GPUFERRY_F8_E5M2, {rows}, seed}, GPUFERRY_HOST},
                     {"some/z", {GPUFERRY_I32, {rows, rows == 0 ? 0 : 2}, seed}},
                     text_leaf("unit", "m")});
    keys.push_back(put_tree(trees.back()));
  }
  SAME_TREE(joined_tree(0, keys), leaf_by_leaf(trees, [](const auto &all) { return plain_concat(0, all); }));
}

PROMISE(calls_on_trees_follow_the_callers_long_kernel, "sim gpu") {
  const Leaves first = model_leaves(1);
  Leaves second = first;
  second[0] = {"net/w", first[0].spec.seeded(7)};
  const Array fresh(second[0].spec, 0), late(second[0].spec, 0);
  fresh.filled();
  for (const Caller caller : all_callers) {
    INFO("caller ", static_cast<int>(caller));
    const Tree source(first), target(first);
    MUST(gpuferry_tree_set_array(source.filled().handle(), source.find("net/w"), late));
    poison(late.view());
    MUST(gpuferry_export(space(), "tree", source, resident(), nullptr)); // loads the kernels
    LongWork work(caller);
    work.start();
    work.then_copy(late, fresh);
    MUST(work.run([&](const Options &own) { return gpuferry_export(space(), "tree", source, own, nullptr); },
                  resident()));
    SAME_TREE(get_tree("tree"), contents_of(second));

    // The caller's last write to the target must come before the library's.
    const Array stale(first[0].spec.seeded(8), 0);
    stale.filled();
    MUST(gpuferry_tree_set_array(target.handle(), target.find("net/w"), late));
    work.start();
    work.then_copy(late, stale);
    MUST(work.run([&](const Options &own) { return gpuferry_read(space(), "tree", target, own); }));
    SAME(late.values(), second[0].spec);
  }
}

PROMISE(warm_round_of_trees_takes_one_launch_each_and_asks_about_each_allocation_once, "sim") {
  const Array memory({GPUFERRY_F32, {100, 100}}, 0);
  const Tree tree = columns_of(memory);
  const Words keys{"a", "b"};
  const auto round = [&] {
    for (const std::string &key : keys)
      MUST(gpuferry_export(space(), key.c_str(), tree, resident(), nullptr));
    MUST(gpuferry_reduce(space(), GPUFERRY_MEAN, Keys(keys), 2, tree, Extras(releasing).weights({1, 2})));
  };
  round();
  round();
  const size_t launches = count_calls(own_pid(), "cuLaunchKernel"),
               queries = count_calls(own_pid(), "cuPointerGetAttributes");
  round();
  CHECK(count_calls(own_pid(), "cuLaunchKernel") - launches <= 4); // one may ask for a time slice
  CHECK(count_calls(own_pid(), "cuPointerGetAttributes") - queries < 20);
}
