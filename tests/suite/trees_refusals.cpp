// Trees that don't fit, targets that overlap, the limits, and programs that don't know trees.
#include "support/totals.hpp"
#include "support/trees.hpp"

namespace {

gpuferry_node node_of(int32_t kind, size_t parent = 0, const char *name = nullptr) {
  gpuferry_node node{};
  node.kind = kind;
  node.parent = parent;
  node.name = name;
  return node;
}

Leaves model_with(size_t at, const TreeLeaf &leaf) {
  Leaves leaves = model_leaves(2);
  leaves[at] = leaf;
  return leaves;
}

} // namespace

PROMISE(mismatch_of_trees_names_the_path_the_key_and_both_sides, "host sim") {
  const Tree target(model_leaves(1));
  const Contents poisoned = target.contents();
  MUST(gpuferry_export(space(), "first", Tree(model_leaves(1)).filled(), nullptr, nullptr));
  const auto sum_with = [&](const Leaves &leaves) {
    MUST(gpuferry_export(space(), "odd", Tree(leaves).filled(), nullptr, nullptr));
    return gpuferry_reduce(space(), GPUFERRY_SUM, Keys({"first", "first", "odd"}), 3, target, releasing);
  };
  const auto read_into = [](const Leaves &leaves) {
    return gpuferry_read(space(), "first", Tree(leaves), releasing);
  };
  const Leaves longer = model_with(1, {"net/b", {GPUFERRY_F32, {18}}}),
               wider = model_with(1, {"net/b", {GPUFERRY_F64, {17}}}),
               renamed = model_with(1, {"net/a b", {GPUFERRY_F32, {17}}});
  REFUSED(sum_with(longer), MISMATCH, ".net.b", "key 3 of 3", "odd", "single 18", "single 17");
  REFUSED(sum_with(wider), MISMATCH, ".net.b", "double 17", "single 17");
  REFUSED(sum_with(renamed), MISMATCH, ".net[\"a b\"]", "odd", "first");
  REFUSED(sum_with(model_with(3, {"more", small})), MISMATCH, ".more");
  REFUSED(sum_with(model_with(4, {"norm/2", small})), MISMATCH, ".mask|.norm");
  REFUSED(sum_with(model_with(6, text_leaf("unit", "bits"))), MISMATCH, ".unit", "odd", "nats", "bits");
  REFUSED(sum_with(model_with(6, {"unit", small})), MISMATCH, ".unit", "text", "37x29");
  REFUSED(sum_with({{"", small}}), MISMATCH, "odd", "a map", "37x29");
  REFUSED(read_into(longer), MISMATCH, ".net.b", "first", "the target", "17", "18");
  REFUSED(read_into(wider), MISMATCH, ".net.b", "single", "double");
  REFUSED(read_into(renamed), MISMATCH, "a b", "the target");
  REFUSED(gpuferry_read(space(), "odd", target, releasing), MISMATCH, "a map", "37x29");
  CHECK(listed_tickets().size() == 2);
  SAME_TREE(target.contents(), poisoned);
}

PROMISE(bad_leaf_is_named_and_nothing_is_exported_or_released, "host sim gpu") {
  const std::string key = put_tree(model_leaves(1));
  const Tree tree(model_leaves(1));
  gpuferry_array bad = tree.node(tree.find("net/b")).array;
  bad.data = reinterpret_cast<void *>(4096);
  MUST(gpuferry_tree_set_array(tree.handle(), tree.find("net/b"), &bad));
  REFUSED(gpuferry_export(space(), "bad", tree, nullptr, nullptr), BAD_POINTER, ".net.b");
  REFUSED(gpuferry_read(space(), key.c_str(), tree, releasing), BAD_POINTER, ".net.b");
  CHECK(listed_tickets() == Words{key});
}

PROMISE(leaf_that_runs_off_its_neighbours_memory_is_refused, "host") {
  char *start = static_cast<char *>(memory_before_a_gap(64));
  const Tree tree({{"a", {GPUFERRY_U8, {8}}}, {"b", {GPUFERRY_U8, {8}}}});
  for (const auto &[path, offset] : {std::pair{"a", 0}, {"b", 60}}) {
    const gpuferry_array array = Spec{GPUFERRY_U8, {8}}.at(start + offset, GPUFERRY_HOST);
    MUST(gpuferry_tree_set_array(tree.handle(), tree.find(path), &array));
  }
  REFUSED(gpuferry_export(space(), nullptr, tree, nullptr, nullptr), BAD_POINTER, ".b");
}

PROMISE(failed_launch_for_a_tree_releases_and_adds_nothing, "sim") {
  const std::string key = put_tree(model_leaves(1), resident()), total = new_total();
  const Tree tree(model_leaves(1));
  tree.filled();
  fail_driver_calls("cuLaunchKernel");
  REFUSED(gpuferry_export(space(), "lost", tree, resident(), nullptr), CUDA_ERROR, "cuLaunchKernel");
  REFUSED(gpuferry_read(space(), key.c_str(), tree, releasing), CUDA_ERROR, "cuLaunchKernel");
  REFUSED(gpuferry_accumulate(space(), total.c_str(), tree, nullptr), CUDA_ERROR, "cuLaunchKernel");
  fail_driver_calls("");
  CHECK(listed_tickets() == Words{key, total});
  SAME_TREE(get_tree(key), contents_of(model_leaves(1)));
  MUST(try_add_tree(total, model_leaves(2)));
  SAME_TREE(collected_tree(total, 1), plain_tree_fold(GPUFERRY_SUM, {model_leaves(2)}));
}

PROMISE(tied_targets_are_written_once_and_other_overlap_is_refused, "host sim gpu") {
  const Spec spec{GPUFERRY_F32, {40}};
  const Leaves leaves{{"head", spec}, {"embedding", spec}};
  const Words keys(2, put_tree(leaves));
  const Array memory({GPUFERRY_F32, {2, 40}}, place());
  const Tree target(leaves);
  const auto sum_into = [&](int second, const int64_t *strides = nullptr) {
    for (const auto &[path, offset] : {std::pair{"head", 0}, {"embedding", second}}) {
      gpuferry_array array = spec.at(static_cast<float *>(memory.data()) + offset, place());
      array.strides = strides;
      MUST(gpuferry_tree_set_array(target.handle(), target.find(path), &array));
    }
    return gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 2, target, nullptr);
  };
  const Values sum = sum_of({spec, spec});
  MUST(sum_into(0));
  SAME(download(spec.at(memory.data(), place())), sum);
  REFUSED(sum_into(39), INVALID_ARGUMENT, ".head", ".embedding", "overlap");
  MUST(sum_into(40));

  // The rows of one matrix lie between each other, but apart.
  const int64_t pitch = 2;
  MUST(sum_into(1, &pitch));
  Values row = sum;
  row.spec.shape = {1, 40};
  Values both = plain_concat(0, {row, row});
  both.computed = true;
  SAME(memory.values(), both);
  REFUSED(sum_into(2, &pitch), INVALID_ARGUMENT, "overlap");
}

PROMISE(tree_at_each_limit_travels_and_one_past_it_is_refused, "host") {
  const Tree wide, deep, wordy;
  double number = 1;
  gpuferry_node leaf = node_of(GPUFERRY_NODE_ARRAY);
  leaf.array = Spec{GPUFERRY_F64, {}}.at(&number, GPUFERRY_HOST);
  MUST(wide.try_add(node_of(GPUFERRY_NODE_LIST)));
  for (int count = 0; count < 100'000; ++count)
    MUST(wide.try_add(leaf));
  REFUSED(wide.try_add(leaf), LIMIT, "100000|100,000", "leaves");

  MUST(deep.try_add(node_of(GPUFERRY_NODE_LIST)));
  for (size_t level = 0; level < 64; ++level)
    MUST(deep.try_add(node_of(GPUFERRY_NODE_LIST, level)));
  REFUSED(deep.try_add(node_of(GPUFERRY_NODE_LIST, 64)), LIMIT, "64 levels", "contains itself");

  const std::string text(32 * MiB, 'x');
  gpuferry_node half = node_of(GPUFERRY_NODE_TEXT);
  half.text = text.c_str();
  MUST(wordy.try_add(node_of(GPUFERRY_NODE_LIST)));
  MUST(wordy.try_add(half));
  MUST(wordy.try_add(half));
  half.text = "x";
  REFUSED(wordy.try_add(half), LIMIT, "64 MiB");

  Worker reader;
  for (const Tree *tree : {&wide, &deep, &wordy}) {
    MUST(gpuferry_export(space(), "tree", *tree, nullptr, nullptr));
    const size_t count = reader.call(+[] {
      const Buffer buffer = Buffer::import("tree", GPUFERRY_HOST, with_trees);
      return gpuferry_tree_count(Tree(buffer.view()).handle());
    });
    CHECK(count == gpuferry_tree_count(tree->handle()));
  }
}

PROMISE(malformed_tree_is_refused_with_its_cause, "host") {
  const Tree tree, twice;
  const auto export_of = [](const gpuferry_array *source) {
    return gpuferry_export(space(), nullptr, source, nullptr, nullptr);
  };
  const gpuferry_array no_handle = Spec{GPUFERRY_TREE, {}}.at(nullptr, GPUFERRY_HOST);
  REFUSED(export_of(&no_handle), INVALID_ARGUMENT, "NULL");
  REFUSED(export_of(tree), INVALID_ARGUMENT, "no node");
  MUST(tree.try_add(node_of(GPUFERRY_NODE_MAP)));
  MUST(tree.try_add(node_of(GPUFERRY_NODE_NOTHING, 0, "none")));
  REFUSED(tree.try_add(node_of(99, 0, "x")), INVALID_ARGUMENT, ".x", "99");
  REFUSED(tree.try_add(node_of(GPUFERRY_NODE_MAP, 7, "x")), INVALID_ARGUMENT, "node 7");
  REFUSED(tree.try_add(node_of(GPUFERRY_NODE_MAP, 1, "x")), INVALID_ARGUMENT, ".none", "no children");
  REFUSED(tree.try_add(node_of(GPUFERRY_NODE_MAP, 0, "\xff")), INVALID_ARGUMENT, "UTF-8");
  gpuferry_node node = node_of(GPUFERRY_NODE_ARRAY, 0, "self");
  node.array = *static_cast<const gpuferry_array *>(tree);
  REFUSED(tree.try_add(node), MISMATCH, ".self", "tree");
  node.kind = GPUFERRY_NODE_NUMBER;
  node.array = small.at(nullptr, GPUFERRY_HOST);
  REFUSED(tree.try_add(node), INVALID_ARGUMENT, "one element");
  REFUSED(gpuferry_tree_node(tree.handle(), 2, &node), INVALID_ARGUMENT, "no node 2");
  REFUSED(gpuferry_tree_set_array(tree.handle(), 1, &node.array), MISMATCH, ".none");
  MUST(export_of(tree));

  node = node_of(GPUFERRY_NODE_LIST, 0, "cells");
  node.array = Spec{0, {2, 2}}.at(nullptr, GPUFERRY_HOST);
  MUST(tree.try_add(node));
  REFUSED(export_of(tree), INVALID_ARGUMENT, ".cells", "0 items");
  for (const int32_t kind : {GPUFERRY_NODE_MAP, GPUFERRY_NODE_NOTHING, GPUFERRY_NODE_NOTHING})
    MUST(twice.try_add(node_of(kind, 0, "x")));
  REFUSED(export_of(twice), INVALID_ARGUMENT, ".x", "twice");
}

PROMISE(program_without_the_flag_is_never_given_a_tree, "host sim") {
  const std::string key = put_tree(model_leaves(1)), total = new_total(GPUFERRY_NANMEAN);
  MUST(try_add_tree(total, model_leaves(1)));
  const Words keys{key};
  gpuferry_array described{};
  gpuferry_buffer *buffer = nullptr;
  gpuferry_prepared *prepared = nullptr;
  REFUSED(status_of(key), MISMATCH, "tree", "GPUFERRY_TREES");
  REFUSED(status_of(total), MISMATCH, "tree", "GPUFERRY_TREES");
  REFUSED(gpuferry_describe_reduce(space(), GPUFERRY_SUM, Keys(keys), 1, nullptr, &described), MISMATCH,
          "tree");
  REFUSED(gpuferry_describe_concat(space(), 0, Keys(keys), 1, with_float8, &described), MISMATCH, "tree");
  REFUSED(gpuferry_import(space(), key.c_str(), place(), releasing, &buffer), MISMATCH, "tree");
  REFUSED(gpuferry_prepare_read(space(), key.c_str(), releasing, &prepared), MISMATCH, "tree");
  REFUSED(gpuferry_read(space(), key.c_str(), Array(small, place()), releasing), MISMATCH, "tree");
  for (const std::string &ticket : {key, total}) {
    const gpuferry_entry plain = listed(ticket).entry, known = listed(ticket, with_trees).entry;
    CHECK(plain.array.type == GPUFERRY_U8);
    CHECK(plain.op <= GPUFERRY_MEAN);
    CHECK(known.array.type == GPUFERRY_TREE);
    CHECK(known.leaves == 7);
    CHECK(known.size_bytes >= 31 * 17 * 4 + 300 * 8);
  }
  size_t count = 0;
  MUST(gpuferry_clear(space(), nullptr, nullptr, &count));
  CHECK(count == 2);
}

#ifndef _WIN32
PROMISE(description_is_kept_once_and_ends_with_its_last_user, "host linux") {
  // Keys belong to the description, and these are too large to overlook in the keeper.
  const auto export_often = +[](char letter) {
    const Tree tree({{std::string(4 * MiB, letter), small}});
    for (int round = 0; round < 20; ++round)
      MUST(gpuferry_export(space(), nullptr, tree.filled(), nullptr, nullptr));
  };
  space();
  const uint64_t before = private_bytes(the_keeper());
  for (char letter = 'a'; letter < 'm'; ++letter) {
    Worker().call(export_often, letter);
    MUST(gpuferry_clear(space(), nullptr, nullptr, nullptr));
  }
  CHECK((is_sanitized || private_bytes(the_keeper()) < before + 32 * MiB));
}
#endif
