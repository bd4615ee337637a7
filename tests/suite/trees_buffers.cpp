// Trees that live in shared memory, and trees that are imported.
#include "support/suite.hpp"
#include "support/trees.hpp"

namespace {

Buffer allocate_tree(const Leaves &leaves, const Options &options = {}) {
  gpuferry_buffer *buffer = nullptr;
  MUST(gpuferry_alloc(space(), Tree(leaves), options, &buffer));
  return Buffer(buffer);
}

void fill_tree(const Buffer &buffer, const Leaves &leaves) {
  const Tree tree(buffer.view());
  for (const TreeLeaf &leaf : leaves)
    if (leaf.values)
      upload(tree.node(tree.find(leaf.path)).array, *leaf.values);
}

void hold_tree(const std::string &key, uint32_t flags) {
  hold_import(key, place(), Options().flags(GPUFERRY_TREES | flags));
}

void check_held_model(uint64_t seed) {
  SAME_TREE(Tree(held().back().view()).contents(), contents_of(model_leaves(seed)));
}

} // namespace

PROMISE(allocated_tree_is_published_imported_in_place_and_reclaimed, "host sim gpu") {
  const Buffer model = allocate_tree(model_leaves(0));
  Worker reader;
  for (const uint64_t seed : {1, 2}) {
    fill_tree(model, model_leaves(seed));
    const std::string ticket = model.publish("model"), other = put_tree(model_leaves(7));
    SAME_TREE(reduced_tree(GPUFERRY_SUM, {ticket, other}),
              plain_tree_fold(GPUFERRY_SUM, {model_leaves(seed), model_leaves(7)}));
    REFUSED(gpuferry_read(space(), other.c_str(), Tree(model.view()), nullptr), INVALID_ARGUMENT, "reclaim");
    reader.call(hold_tree, "model", GPUFERRY_RELEASE);
    reader.call(+[] { CHECK(gpuferry_last_routes() == (direct_route() | by_host)); });
    reader.call(check_held_model, seed);
    REFUSED(gpuferry_reclaim(model, nullptr), TIMEOUT, "read|publish");
    MUST(reader.call(close_held, patience));
    MUST(gpuferry_reclaim(model, Options().timeout(patience)));

    MUST(gpuferry_read(space(), other.c_str(), Tree(model.view()), releasing));
    SAME_TREE(Tree(model.view()).contents(), contents_of(model_leaves(7)));
  }
}

PROMISE(allocated_tree_outlives_its_killed_owner, "host sim gpu") {
  Worker owner;
  owner.call(+[] {
    fill_tree(held().emplace_back(allocate_tree(model_leaves(0))), model_leaves(4));
    held().back().publish("model");
  });
  owner.kill();
  SAME_TREE(get_tree("model", releasing), contents_of(model_leaves(4)));
}

PROMISE(imported_tree_is_read_only_and_outlasts_its_export, "host sim gpu") {
  for (const Options &how : {Options(), resident()}) {
    const std::string ticket = put_tree(model_leaves(1), how);
    hold_tree(ticket, GPUFERRY_RELEASE);
    const std::string next = put_tree(model_leaves(2), how);
    REFUSED(gpuferry_read(space(), next.c_str(), Tree(held().back().view()), nullptr), INVALID_ARGUMENT,
            "read-only");
    check_held_model(1);
    gpuferry_buffer *buffer = nullptr;
    REFUSED(gpuferry_import(space(), next.c_str(), place(),
                            Options().flags(GPUFERRY_TREES | GPUFERRY_WRITABLE), &buffer),
            DENIED, "read-only");
  }
}

PROMISE(random_trees_are_imported_on_the_gpu_or_the_host, "host sim gpu") {
  for (uint64_t seed = 1; seed <= 6; ++seed) {
    INFO("seed ", seed);
    const Leaves leaves = random_leaves(seed, 1);
    const std::string key = put_tree(leaves, seed % 2 ? resident() : Options());
    for (const int32_t device : {place(), GPUFERRY_HOST}) {
      const Buffer buffer = Buffer::import(key, device, with_trees);
      const Tree tree(buffer.view());
      SAME_TREE(tree.contents(), contents_of(leaves));
      for (const TreeLeaf &leaf : leaves)
        if (leaf.kind == GPUFERRY_NODE_ARRAY)
          CHECK(tree.node(tree.find(leaf.path)).array.device == std::min(device, leaf.device));
    }
  }
}

PROMISE(writable_tree_is_one_memory_for_both_sides, "host sim gpu") {
  const Buffer model = allocate_tree(model_leaves(0), writable);
  fill_tree(model, model_leaves(1));
  model.publish("model");
  Worker other;
  other.call(hold_tree, "model", GPUFERRY_WRITABLE);
  other.call(check_held_model, 1);
  other.call(+[] {
    const Tree own(held().back().view());
    MUST(gpuferry_read(space(), put_tree(model_leaves(2)).c_str(), own, releasing));
    REFUSED(gpuferry_read(space(), "model", own, nullptr), INVALID_ARGUMENT, "overlaps");
  });
  SAME_TREE(Tree(model.view()).contents(), contents_of(model_leaves(2)));
}

PROMISE(tree_with_no_bytes_is_a_value_too, "host sim gpu") {
  const Leaves leaves{{"empty", {GPUFERRY_F32, {0, 4}}}, {"none", {}, GPUFERRY_HOST, GPUFERRY_NODE_NOTHING}};
  const Buffer buffer = allocate_tree(leaves);
  const Words keys{put_tree(leaves), buffer.publish()};
  SAME_TREE(reduced_tree(GPUFERRY_SUM, keys), contents_of(leaves));
  SAME_TREE(Tree(Buffer::import(keys[1], place(), with_trees).view()).contents(), contents_of(leaves));
  gpuferry_ticket total{};
  MUST(gpuferry_new_total(space(), nullptr, GPUFERRY_MEAN, nullptr, &total));
  MUST(try_add_tree(total.text, leaves));
  MUST(try_add_tree(total.text, leaves));
  SAME_TREE(collected_tree(total.text, 2), contents_of(leaves));
}

PROMISE(tree_is_refused_where_only_an_array_will_do, "host sim") {
  const Tree tree(model_leaves(1));
  const Buffer buffer = allocate_tree(model_leaves(1));
  const Array bytes({GPUFERRY_U8, {8}}, GPUFERRY_HOST);
  const gpuferry_range range{0, 8};
  gpuferry_buffer *made = nullptr;
  REFUSED(gpuferry_copy(tree, tree, nullptr), MISMATCH, "tree");
  REFUSED(gpuferry_lend(space(), tree, nullptr, &made), MISMATCH, "tree");
  REFUSED(gpuferry_read_ranges(space(), put_tree(model_leaves(1)).c_str(), &range, 1, bytes, with_trees),
          MISMATCH, "tree");
  if (backend() == Backend::sim)
    REFUSED(gpuferry_pin(buffer, nullptr, 0, nullptr, &made), MISMATCH, "tree");
}

PROMISE(trees_in_shared_memory_outlast_a_device_reset, "sim gpu") {
  const std::string ticket = put_tree(model_leaves(1), resident());
  const Buffer imported = Buffer::import(ticket, 0, with_trees), own = allocate_tree(model_leaves(1));
  fill_tree(own, model_leaves(3));
  reset_device(0);
  SAME_TREE(get_tree(own.publish()), contents_of(model_leaves(3)));
  SAME_TREE(Tree(imported.view()).contents(), contents_of(model_leaves(1)));
  SAME_TREE(get_tree(ticket), contents_of(model_leaves(1)));
  SAME_TREE(get_tree(put_tree(model_leaves(2), resident())), contents_of(model_leaves(2)));
}

PROMISE(reset_destroys_a_tree_in_private_memory, "sim") {
  simulate({{"VMM", "off"}});
  const Buffer own = allocate_tree(model_leaves(0));
  fill_tree(own, model_leaves(1));
  const std::string ticket = own.publish();
  reset_device(0);
  gpuferry_array view{};
  REFUSED(gpuferry_buffer_array(own, &view), DEVICE_RESET, "reset");
  SAME_TREE(get_tree(ticket), contents_of(model_leaves(1)));
}

#ifndef _WIN32
PROMISE(forked_child_describes_its_trees_again, "host linux") {
  Worker parent;
  parent.call(+[] {
    hold_tree(put_tree(model_leaves(1)), GPUFERRY_RELEASE);
    CHECK(wait_for_child(fork_child([] {
            gpuferry_array view{};
            REFUSED(gpuferry_buffer_array(held().back(), &view), FORKED, "fork");
            held().clear();
            MUST(gpuferry_export(space(), "child", Tree(model_leaves(2)).filled(), nullptr, nullptr));
            return 0;
          })) == 0);
    check_held_model(1);
  });
  parent.leave();
  SAME_TREE(get_tree("child"), contents_of(model_leaves(2)));
}
#endif
