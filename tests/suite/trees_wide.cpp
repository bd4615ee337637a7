// A call on a tree of many leaves asks the keeper before it has checked them. That changes nothing but its
// time.
#include "support/long_work.hpp"
#include "support/suite.hpp"
#include "support/trees.hpp"

namespace {

constexpr int64_t column_length = 20'000;
constexpr Spec matrix{GPUFERRY_F32, {column_length, 64}};

void put_columns(const Spec &spec, const char *name) {
  const Array source(spec, place());
  source.filled();
  MUST(gpuferry_export(space(), name, columns_of(source), resident(), nullptr));
}

Values read_columns(const char *key, const Options &options) {
  const Array target(matrix, place());
  MUST(gpuferry_read(space(), key, columns_of(target), options));
  return target.values();
}

} // namespace

PROMISE(wide_target_that_is_refused_leaves_nothing_held_or_released, "sim") {
  const Array target(matrix, 0);
  const Tree tree = columns_of(target);
  const gpuferry_array nowhere = Spec{GPUFERRY_F32, {column_length}}.at(reinterpret_cast<void *>(4096), 0);
  MUST(gpuferry_tree_set_array(tree.handle(), 64, &nowhere));
  for (uint64_t seed = 1; seed < 7; ++seed) {
    put_columns(matrix.seeded(seed), "model");
    REFUSED(gpuferry_read(space(), "model", tree, releasing), BAD_POINTER, "[63]");
    SAME(read_columns("model", releasing), matrix.seeded(seed));
  }
  CHECK(mapped_blocks(own_pid()) <= 2); // one block, for its exporter and for its reader
}

PROMISE(wide_source_that_is_refused_holds_up_nothing_later, "host sim") {
  const Array source(matrix, place());
  const Tree tree = columns_of(source);
  const auto refuse = [&] {
    REFUSED(gpuferry_export(space(), "model", tree, writable, nullptr), INVALID_ARGUMENT, "WRITABLE");
  };
  const Buffer buffer = Buffer::allocate(matrix);
  Buffer imported = Buffer::import(buffer.publish("state"), place(), releasing);
  refuse();
  MUST(imported.close());
  MUST(gpuferry_reclaim(buffer, nullptr));
  refuse();
  kill_process(the_keeper());
  put_columns(matrix, "model");
  SAME(read_columns("model", releasing), matrix);
}

PROMISE(wide_target_waits_for_a_late_name_and_reads_a_published_buffer, "host sim gpu") {
  const Array target(matrix, place());
  REFUSED(gpuferry_read(space(), "model", columns_of(target), nullptr), NOT_FOUND, "model");
  Worker exporter;
  exporter.start(+[] {
    pause_for(moment);
    put_columns(matrix, "model");
  });
  SAME(read_columns("model", Options().timeout(patience)), matrix);
  exporter.finish();

  const std::string old = ticket_of("model", Options().flags(GPUFERRY_TREES));
  REFUSED(gpuferry_read(space(), "model", columns_of(target), Options().after(old)), NOT_FOUND, "newer");
  release(old);
  REFUSED(gpuferry_read(space(), old.c_str(), columns_of(target), nullptr), GONE, "released");

  gpuferry_buffer *allocated = nullptr;
  MUST(gpuferry_alloc(space(), columns_of(target), nullptr, &allocated));
  const Buffer buffer(allocated);
  put_columns(matrix.seeded(2), "copy");
  MUST(gpuferry_read(space(), "copy", Tree(buffer.view()), releasing));
  buffer.publish("model");
  SAME(read_columns("model", releasing), matrix.seeded(2));
  MUST(gpuferry_reclaim(buffer, Options().timeout(patience)));
}

PROMISE(wide_trees_go_on_with_a_new_keeper, "host sim") {
  for (uint64_t seed = 1; seed < 4; ++seed) {
    put_columns(matrix.seeded(seed), "model");
    SAME(read_columns("model", {}), matrix.seeded(seed));
    kill_process(the_keeper());
  }
  const Array target(matrix, place());
  REFUSED(gpuferry_read(space(), "model", columns_of(target), nullptr), NOT_FOUND, "model");
}

PROMISE(loop_of_wide_trees_behind_long_work_takes_one_spare_slot_and_no_more, "sim") {
  const Array source(matrix, 0);
  source.filled();
  const Tree tree = columns_of(source);
  Worker reader;
  LongWork work;
  for (int round = 0; round < 16; ++round) {
    work.start();
    MUST(work.run(
        [&](const Options &options) { return gpuferry_export(space(), "model", tree, options, nullptr); }));
    reader.call(+[] { SAME(read_columns("model", releasing), matrix); });
  }
  CHECK(mapped_blocks(own_pid()) <= 2);
}
