// An addition with an id is counted once, whichever process repeats it and whenever the first one died.
#include "support/long_work.hpp"
#include "support/queues.hpp"
#include "support/trees.hpp"

#include <random>
#include <thread>

namespace {

// It points to `id`.
Options with_id(const int64_t &id, Options options = {}) {
  options.raw.id = &id;
  return options;
}

void add_once(const std::string &total, const Spec &spec, int64_t id) {
  MUST(try_add(total, spec, place(), with_id(id)));
}

constexpr Spec slow_to_add{GPUFERRY_U32, {64 * KiB}};

void add_ids_until(const std::string &total, int64_t end) {
  const Array source(slow_to_add, place());
  source.filled();
  for (int64_t id = 0; id < end; ++id)
    MUST(gpuferry_accumulate(space(), total.c_str(), source, with_id(id)));
}

} // namespace

PROMISE(a_repeated_id_is_counted_once_until_the_total_is_collected, "host sim gpu") {
  const std::string total = new_total();
  const std::vector<Spec> specs = series(counts, 5);
  Worker other;
  for (int round = 0; round < 2; ++round) {
    add_once(total, specs[0], 0);
    add(total, specs[1]);
    other.call(add_once, total, specs[2], INT64_MIN);
    add_once(total, specs[3], INT64_MAX);
    add(total, specs[4]);
    REFUSED(try_collect(total, 5, small), MISMATCH, "1031");
    for (const int64_t id : {int64_t{0}, INT64_MIN, INT64_MAX}) {
      add_once(total, specs[1], id);
      other.call(add_once, total, specs[1], id);
    }
    SAME(collected(total, 5), sum_of(specs));
  }
}

PROMISE(ids_serve_trees_and_partials_in_host_memory, "host sim gpu") {
  for (const uint32_t routes : {0U, by_host}) {
    const std::string trees = new_total(), arrays = new_total();
    for (const int64_t id : {1, 2, 1, 3, 2}) {
      MUST(try_add_tree(trees, model_leaves(id), with_id(id, Options().routes(routes))));
      MUST(try_add(arrays, counts.seeded(id), place(), with_id(id, Options().routes(routes))));
    }
    SAME_TREE(collected_tree(trees, 3),
              plain_tree_fold(GPUFERRY_SUM, {model_leaves(1), model_leaves(2), model_leaves(3)}));
    SAME(collected(arrays, 3), sum_of({counts.seeded(1), counts.seeded(2), counts.seeded(3)}));
  }
}

PROMISE(an_id_whose_addition_failed_is_still_free, "host") {
  const std::string total = new_total();
  add(total, counts);
  REFUSED(try_add(total, small, place(), with_id(7)), MISMATCH, "1031");
  add_once(total, counts.seeded(2), 7);
  SAME(collected(total, 2), sum_of({counts, counts.seeded(2)}));
}

PROMISE(a_repeat_need_not_wait_for_the_gpu_work_of_the_first, "sim gpu alone") {
  const std::string total = new_total();
  const Array source(counts, 0);
  source.filled();
  Worker other;
  LongWork work;
  work.start();
  work.begin([&](const Options &options) {
    return gpuferry_accumulate(space(), total.c_str(), source, with_id(7, options));
  });
  other.call(
      +[](const std::string &key) { MUST(try_add(key, counts, GPUFERRY_HOST, with_id(7))); }, total);
  MUST(work.finish());
  SAME(collected(total, 1), sum_of({counts}));
}

// An adder spends nearly all its time inside an addition, which is where a kill spoils a total that has no
// ids.
PROMISE(a_loop_that_is_killed_and_run_again_counts_each_id_once, "host sim gpu") {
  simulate({{"LOG", "0"}});
  const std::string total = new_total();
  std::mt19937 random(1);
  for (int kills = 0; kills < 6; ++kills) {
    const uint64_t before = listed(total).entry.count;
    Worker adder;
    adder.start(add_ids_until, total, INT64_MAX);
    EVENTUALLY(listed(total).entry.count > before + 1);
    std::this_thread::sleep_for(std::chrono::microseconds(random() % 2000));
    adder.kill();
  }
  const uint64_t count = listed(total).entry.count + 5;
  add_ids_until(total, static_cast<int64_t>(count));
  SAME(collected(total, count), sum_of_multiples({{slow_to_add, count}}));
}
