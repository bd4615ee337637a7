// Trees, and totals with new arithmetic, never reach the release's keeper or its processes.
#include "old_worker.hpp"

namespace {

// Taking the address of a new function would keep an OldWorker from loading.
class OneLeaf {
public:
  explicit OneLeaf(const Array &leaf) {
    gpuferry_node node{};
    node.kind = GPUFERRY_NODE_MAP;
    MUST(gpuferry_tree_open(&tree_));
    MUST(gpuferry_tree_add(tree_, &node, nullptr));
    node.kind = GPUFERRY_NODE_ARRAY;
    node.name = "x";
    node.array = leaf.view();
    MUST(gpuferry_tree_add(tree_, &node, nullptr));
    view_ = Spec{GPUFERRY_TREE, {}}.at(tree_, GPUFERRY_HOST);
  }
  OneLeaf(const OneLeaf &) = delete;
  OneLeaf &operator=(const OneLeaf &) = delete;
  ~OneLeaf() { gpuferry_tree_close(tree_); }
  operator const gpuferry_array *() const { return &view_; }

private:
  gpuferry_tree *tree_ = nullptr;
  gpuferry_array view_{};
};

template <size_t count> Options weighing(const std::array<double, count> &weights) {
  Options options;
  options.raw.weights = weights.data();
  options.raw.weight_count = count;
  return options;
}

void check_trees_under_old_keeper(OldWorker &old) {
  const std::string total = new_total(GPUFERRY_MEAN);
  const std::string own = put(small, Options().lifetime(GPUFERRY_LIFETIME_PROCESS), "own");
  const Array leaf(small, place());
  const OneLeaf tree(leaf.filled());
  REFUSED(gpuferry_export(space(), "tree", tree, nullptr, nullptr), VERSION_MISMATCH, "restart");
  REFUSED(gpuferry_accumulate(space(), total.c_str(), tree, nullptr), VERSION_MISMATCH, "restart");
  REFUSED(gpuferry_accumulate(space(), total.c_str(), leaf, weighing<1>({2})), VERSION_MISMATCH, "restart");
  REFUSED(gpuferry_new_total(space(), nullptr, GPUFERRY_NANMEAN, nullptr, nullptr), VERSION_MISMATCH,
          "restart");
  // A lost connection would have ended this export.
  old.expect("own", small);
  CHECK(listed_tickets() == Words{total, own});
  CHECK(listed(total).entry.count == 0);
}

void old_process_only_lists_and_releases(const std::string &key, const std::string &total) {
  const Array array(small, place());
  gpuferry_buffer *buffer = nullptr;
  REFUSED(status_of(key), MISMATCH, "too old");
  REFUSED(gpuferry_read(space(), key.c_str(), array, releasing), MISMATCH, "too old");
  REFUSED(gpuferry_import(space(), key.c_str(), place(), releasing, &buffer), MISMATCH, "too old");
  REFUSED(try_add(total, small), MISMATCH, "too old");
  REFUSED(try_collect(total, 1, small), MISMATCH, "too old");
  for (const std::string &ticket : {key, total})
    CHECK(listed(ticket).entry.array.type == GPUFERRY_U8);
  SAME(get(put(small), {}, releasing), small);
}

void check_trees_under_new_keeper(OldWorker &old) {
  const Array leaf(small, place()), target(small, place());
  const OneLeaf tree(leaf.filled()), result(target);
  const std::string total = new_total(GPUFERRY_SUM);
  gpuferry_ticket ticket{};
  MUST(gpuferry_export(space(), nullptr, tree, nullptr, &ticket));
  MUST(gpuferry_accumulate(space(), total.c_str(), tree, nullptr));
  old.call(old_process_only_lists_and_releases, ticket.text, total);

  MUST(gpuferry_read(space(), ticket.text, result, nullptr));
  SAME(target.values(), small);
  poison(target.view());
  MUST(gpuferry_collect(space(), total.c_str(), 1, result, nullptr, nullptr));
  SAME(target.values(), sum_of({small}));
  old.call(+[] {
    for (const std::string &each : listed_tickets())
      release(each);
  });
  CHECK(listed_tickets().empty());
}

} // namespace

PROMISE(trees_are_kept_from_what_is_too_old_for_them, "host sim") {
  OldWorker old;
  if (has_released_keeper())
    check_trees_under_old_keeper(old);
  else
    check_trees_under_new_keeper(old);
}

// The reader does that work alone.
PROMISE(old_exports_can_be_folded_with_weights_under_either_keeper, "host sim") {
  OldWorker old;
  const Words keys = old.put_all(series(small, 2));
  const Words twice{keys[0], keys[0], keys[1]};
  const std::array<double, 2> weights{2, 1};
  Values expected = reduced(GPUFERRY_SUM, twice);
  expected.computed = true;
  SAME(reduced(GPUFERRY_SUM, keys, {}, weighing(weights)), expected);
}
