// Trees and the options of a fold in a group's calls.
#include "support/group.hpp"
#include "support/trees.hpp"

namespace grouped {

Options for_trees(uint32_t flags = 0) { return usual().flags(GPUFERRY_TREES | flags); }

Leaves at_home(Leaves leaves) {
  for (TreeLeaf &leaf : leaves)
    if (leaf.device != GPUFERRY_HOST)
      leaf.device = self.device;
  return leaves;
}

// With `filler` more elements in a leaf, which decide how the host folds it.
Leaves model_of(int rank, int64_t filler = 0) {
  Leaves leaves = model_leaves(rank + 1);
  leaves.push_back({"net/filler", {GPUFERRY_F32, {filler}, static_cast<uint64_t>(rank)}});
  return at_home(leaves);
}

std::vector<Leaves> all_models(int64_t filler = 0) {
  std::vector<Leaves> all;
  all.reserve(self.size);
  for (int rank = 0; rank < self.size; ++rank)
    all.push_back(model_of(rank, filler));
  return all;
}

Contents delivered(const Delivery &delivery, size_t index = 0) {
  gpuferry_array described{};
  MUST(gpuferry_delivery_describe(delivery, index, &described));
  const Tree target(at_home(Tree(described).leaves()));
  MUST(gpuferry_delivery_fill(delivery, index, target, usual()));
  return target.contents();
}

Contents all_reduced(int32_t op, const Leaves &own, const gpuferry_options *options) {
  Delivery delivery;
  MUST(gpuferry_group_all_reduce(self.group, op, Tree(own).filled(), nullptr, options, delivery.out()));
  return delivered(delivery);
}

double weight_of(int rank) { return 0.3 + rank; }

std::vector<double> all_weights() {
  std::vector<double> all(self.size);
  for (int rank = 0; rank < self.size; ++rank)
    all[rank] = weight_of(rank);
  return all;
}

// Runs it with a team for each way that this back end has to move a value.
void with_every_kind_of_team(const std::function<void(Team &)> &test) {
  std::vector<std::pair<std::vector<int32_t>, Environment>> kinds{{{place(), place(), place()}, {}}};
  if (backend() != Backend::host) {
    kinds.push_back({{0, 0}, {{"GPUFERRY_ROUTES", "-mapped"}}});
    kinds.push_back({{0, GPUFERRY_HOST, 0}, {}});
  }
  for (size_t kind = 0; kind < kinds.size(); ++kind) {
    INFO("team ", kind);
    Team team(kinds[kind].first, kinds[kind].second);
    test(team);
  }
}

void average_models(int64_t filler) {
  INFO("filler ", filler, " on rank ", self.rank);
  const std::vector<Leaves> all = all_models(filler);
  const Contents means = plain_tree_fold(GPUFERRY_MEAN, all, all_weights());
  SAME_TREE(all_reduced(GPUFERRY_MEAN, all[self.rank], Extras(for_trees()).weights({weight_of(self.rank)})),
            means);

  const Tree model(all[self.rank]);
  MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_MEAN, model.filled(), model,
                                 Extras(for_trees(GPUFERRY_RETURN_EARLY)).weights({weight_of(self.rank)}),
                                 nullptr));
  MUST(gpuferry_group_finish(self.group, nullptr));
  SAME_TREE(model.contents(), means);
}

PROMISE(a_group_averages_models_by_weight, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    for (const int64_t filler : {0, 50'000, 1'100'000})
      team.run(average_models, filler);
  });
}

void fold_with_options(int64_t filler) {
  INFO("filler ", filler, " on rank ", self.rank);
  const std::vector<Leaves> all = all_models(filler);
  SAME_TREE(all_reduced(GPUFERRY_SUM, all[self.rank], for_trees()), plain_tree_fold(GPUFERRY_SUM, all));
  SAME_TREE(all_reduced(GPUFERRY_NANMEAN, all[self.rank], Extras(for_trees()).type(GPUFERRY_F64)),
            leaf_by_leaf(all, [](std::vector<Values> sources) {
              for (Values &source : sources)
                source = converted(source, GPUFERRY_F64);
              return plain_weighted(GPUFERRY_NANMEAN, sources);
            }));

  Contents expected = plain_tree_fold(GPUFERRY_MEAN, all);
  for (const auto &[path, op] :
       {std::pair{"norm/1", GPUFERRY_MAX}, {"mask", GPUFERRY_MIN}, {"loss", GPUFERRY_SUM}})
    expected.at(path) = plain_tree_fold(op, all).at(path);
  Extras by_branch(for_trees());
  by_branch.operations(
      {{"net", "mean"}, {"norm/0", "nanmean"}, {"norm/1", "max"}, {"mask", "min"}, {"loss", "sum"}});
  SAME_TREE(all_reduced(GPUFERRY_BY_BRANCH, all[self.rank], by_branch), expected);
}

PROMISE(a_group_folds_with_a_wider_type_and_by_branch, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    for (const int64_t filler : {0, 20'000})
      team.run(fold_with_options, filler);
  });
}

void fold_plain_arrays_with_options(Spec like) {
  std::vector<Values> all = of_all_ranks(like), wide;
  wide.reserve(all.size());
  for (const Values &values : all)
    wide.push_back(converted(values, GPUFERRY_F64));
  const Array source(of_rank(like, self.rank), self.device);
  const auto folded = [&](int32_t op, const gpuferry_options *options) {
    Delivery delivery;
    MUST(gpuferry_group_all_reduce(self.group, op, source.filled(), nullptr, options, delivery.out()));
    return delivery.values();
  };
  for (const int32_t op : {GPUFERRY_SUM, GPUFERRY_NANMEAN}) {
    INFO("operation ", op, " of ", like.text());
    SAME(folded(op, Extras(usual()).weights({weight_of(self.rank)})),
         plain_weighted(op, like.type == GPUFERRY_F32 ? all : wide, all_weights()));
    SAME(folded(op, Extras(usual()).type(GPUFERRY_F64)), plain_weighted(op, wide));
  }
}

PROMISE(a_group_weighs_and_widens_plain_arrays, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    for (const Spec &like : {tiny, middling, Spec{GPUFERRY_I16, {9, 5}}, Spec{GPUFERRY_I16, {200, 101}}})
      team.run(fold_plain_arrays_with_options, like);
  });
}

void fold_random_trees(uint64_t seed, bool are_alike) {
  INFO("seed ", seed, " on rank ", self.rank);
  std::vector<Leaves> all;
  for (int rank = 0; rank < self.size; ++rank) {
    all.push_back(at_home(random_leaves(seed, are_alike ? 0 : rank)));
    for (TreeLeaf &leaf : all.back())
      leaf.path.insert(0, "tree/");
    all.back().push_back(
        {"filler", {GPUFERRY_F32, {seed % 2 == 0 ? 1 : 20'000}, static_cast<uint64_t>(rank)}, self.device});
  }
  SAME_TREE(all_reduced(GPUFERRY_SUM, all[self.rank], for_trees()), plain_tree_fold(GPUFERRY_SUM, all));
}

PROMISE(ranks_may_order_the_keys_and_elements_of_a_tree_differently, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    for (uint64_t seed = 0; seed < 8; ++seed)
      team.run(fold_random_trees, seed, seed % 4 < 2);
  });
}

// Only the first rank's are tied, so the others see it if that rank reads what it has already written.
void sum_tied_weights(Spec like) {
  const auto leaves_of = [&](int rank) {
    return Leaves{{"embedding", of_rank(like, rank), self.device},
                  {"head", of_rank(like, rank), self.device}};
  };
  const Tree model(leaves_of(self.rank));
  const Array tied(of_rank(like, 0), self.device);
  const gpuferry_array *values = model.filled();
  if (self.rank == 0)
    for (const char *path : {"embedding", "head"})
      MUST(gpuferry_tree_set_array(model.handle(), model.find(path), tied.filled()));
  MUST(gpuferry_group_all_reduce(self.group, GPUFERRY_SUM, values, values, for_trees(), nullptr));
  const Values expected = plain_fold(GPUFERRY_SUM, 0, of_all_ranks(like));
  if (self.rank == 0)
    SAME(tied.values(), expected);
  else
    SAME_TREE(model.contents(), Contents{{"embedding", expected}, {"head", expected}});
}

PROMISE(a_group_sums_tied_weights_in_place, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    for (const Spec &like : {tiny, Spec{GPUFERRY_F64, {300'000}}})
      team.run(sum_tied_weights, like);
  });
}

void move_trees() {
  const std::vector<Leaves> all = all_models(100);
  const Tree own(all[self.rank]);
  const int last = self.size - 1, next = (self.rank + 1) % self.size, before = (self.rank + last) % self.size;

  const Tree copy(all[self.rank]);
  MUST(gpuferry_group_broadcast(self.group, last, own.filled(), copy, for_trees(), nullptr));
  SAME_TREE(copy.contents(), contents_of(all[last]));

  Delivery each;
  MUST(gpuferry_group_all_gather(self.group, GPUFERRY_NO_AXIS, own, nullptr, for_trees(), each.out()));
  for (int rank = 0; rank < self.size; ++rank)
    SAME_TREE(delivered(each, rank), contents_of(all[rank]));

  const std::list<Tree> trees(all.begin(), all.end());
  std::vector<gpuferry_array> sources;
  for (const Tree &tree : trees)
    sources.push_back(*static_cast<const gpuferry_array *>(tree.filled()));
  Delivery share;
  MUST(gpuferry_group_scatter(self.group, 0, sources.data(), sources.size(), nullptr, for_trees(),
                              share.out()));
  SAME_TREE(delivered(share), contents_of(all[self.rank]));

  Delivery message;
  MUST(gpuferry_group_exchange(self.group, own, next, before, 0, nullptr, for_trees(), nullptr,
                               message.out()));
  SAME_TREE(delivered(message), contents_of(all[before]));

  MUST(gpuferry_group_reduce(self.group, GPUFERRY_MAX, last, own, copy, for_trees(), nullptr));
  SAME_TREE(copy.contents(), self.rank == last ? plain_tree_fold(GPUFERRY_MAX, all) : contents_of(all[last]));

  const Tree batch({{"x", of_rank(tiny, self.rank), self.device}, text_leaf("unit", "m")});
  Delivery joined;
  MUST(gpuferry_group_all_gather(self.group, 1, batch.filled(), nullptr, for_trees(), joined.out()));
  SAME(delivered(joined).at("x"), plain_concat(1, of_all_ranks(tiny)));
}

PROMISE(every_call_of_a_group_takes_trees, "host sim gpu") {
  with_every_kind_of_team([](Team &team) {
    team.run(move_trees);
    team.run(move_trees);
  });
}

void disagree_about_trees(int64_t filler) {
  const bool is_odd = self.rank == 1;
  const auto fold = [&](const Leaves &leaves, const gpuferry_options *options) {
    const Tree model(leaves);
    const gpuferry_status status =
        gpuferry_group_all_reduce(self.group, GPUFERRY_MEAN, model.filled(), model, options, nullptr);
    SAME_TREE(model.contents(), contents_of(leaves));
    return status;
  };
  const auto changed = [&](size_t at, const TreeLeaf &other) {
    Leaves leaves = model_of(self.rank, filler);
    if (is_odd)
      leaves[at] = other;
    return leaves;
  };
  const Leaves own = model_of(self.rank, filler);
  REFUSED(fold(changed(1, {"net/b", {GPUFERRY_F32, {18}}}), for_trees()), MISMATCH, ".net.b", "rank 1");
  REFUSED(fold(changed(1, {"net/c", {GPUFERRY_F32, {17}}}), for_trees()), MISMATCH, ".net.", "rank 1");
  REFUSED(fold(changed(6, text_leaf("unit", "bits")), for_trees()), MISMATCH, ".unit");
  REFUSED(fold(own, Extras(for_trees()).weights(std::vector<double>(is_odd, 1))), MISMATCH, "weight");
  REFUSED(fold(own, Extras(for_trees()).weights({is_odd ? -1.0 : 1.0})), INVALID_ARGUMENT, "rank 1",
          "weight");
  REFUSED(fold(own, Extras(for_trees()).weights({1, 1, 1})), INVALID_ARGUMENT, "weight");

  Delivery delivery;
  Extras by_branch(for_trees());
  by_branch.operations({{"net", is_odd ? "max" : "min"}, {"norm", "sum"}, {"mask", "min"}, {"loss", "sum"}});
  REFUSED(gpuferry_group_all_reduce(self.group, GPUFERRY_BY_BRANCH, Tree(own).filled(), nullptr, by_branch,
                                    delivery.out()),
          MISMATCH, ".net.w", "rank 1");
  average_models(filler);
}

PROMISE(every_rank_hears_where_their_trees_differ, "host sim gpu") {
  Team team(3);
  for (const int64_t filler : {0, 20'000})
    team.run(disagree_about_trees, filler);
}

} // namespace grouped
