// A temporary space ends with its maker, and leaves nothing behind.
#include "support/queues.hpp"
#include "support/storm_base.hpp"

namespace {

gpuferry_space *made_space = nullptr;

std::string make_temporary() {
  gpuferry_space_name name{};
  MUST(gpuferry_open_temporary(&made_space, &name));
  return name.text;
}

std::vector<Pid> keepers_of(const std::string &name) { return find_processes("keeper", "--space=" + name); }

// Leaves kept exports, a full queue and a total there. From a GPU, the small array goes to a pinned block.
void litter(gpuferry_space *where, const Spec &spec) {
  const Array source(spec, place());
  gpuferry_ticket queue{}, total{};
  const std::string own_name = "left by " + std::to_string(own_pid());
  MUST(gpuferry_export(where, "left", source.filled(), nullptr, nullptr));
  MUST(gpuferry_export(where, own_name.c_str(), source, nullptr, nullptr));
  MUST(gpuferry_read(where, own_name.c_str(), source, nullptr));
  MUST(gpuferry_new_queue(where, nullptr, 1, nullptr, &queue));
  MUST(gpuferry_put(where, queue.text, source, nullptr));
  MUST(gpuferry_new_total(where, nullptr, GPUFERRY_SUM, nullptr, &total));
  MUST(gpuferry_accumulate(where, total.text, source, nullptr));
}

// As a binding has them: opened by name, and dropped once they have ended.
std::vector<gpuferry_space *> cached_handles;

void drop_ended_handles() {
  for (gpuferry_space *&handle : cached_handles)
    if (gpuferry_has_ended(handle))
      gpuferry_close(std::exchange(handle, nullptr));
  cached_handles.erase(std::remove(cached_handles.begin(), cached_handles.end(), nullptr),
                       cached_handles.end());
}

void work_in(const std::string &name, const Spec &spec) {
  drop_ended_handles();
  MUST(gpuferry_open(name.c_str(), &cached_handles.emplace_back()));
  litter(cached_handles.back(), spec);
}

std::optional<WorkersBaseline> baseline_before_runs;

void run_often(size_t runs) {
  simulate({{"LOG", "0"}});
  std::array<Worker, 2> workers;
  for (Worker &worker : workers)
    worker.call(+[] { baseline_before_runs.emplace(place()); });
  const uint64_t free_before = backend() == Backend::sim ? free_gpu_bytes(0) : 0;
  for (size_t run = 0; run < runs; ++run) {
    const std::string name = make_temporary();
    workers[0].start(work_in, name, small);
    workers[1].start(work_in, name, run % 4 == 0 ? large : small);
    for (Worker &worker : workers)
      worker.finish();
    gpuferry_close(made_space);
    EVENTUALLY(keepers_of(name).empty());
  }
  for (Worker &worker : workers)
    worker.call(+[] {
      CHECK(cached_handles.size() == 1);
      drop_ended_handles();
      CHECK(cached_handles.empty());
      baseline_before_runs->await_return();
    });
  if (backend() == Backend::sim)
    EVENTUALLY(free_gpu_bytes(0) + MiB >= free_before);
}

} // namespace

PROMISE(a_temporary_space_ends_when_its_maker_closes_it, "host") {
  const std::string name = make_temporary();
  gpuferry_space *guest = nullptr, *late = nullptr;
  gpuferry_buffer *opened = nullptr;
  MUST(gpuferry_open(name.c_str(), &guest));
  litter(guest, small);
  MUST(gpuferry_import(made_space, "left", place(), nullptr, &opened));
  const Buffer buffer(opened);
  Worker waiter({{"GPUFERRY_SPACE", name}});
  waiter.call(+[] { new_queue(0, {}, "never"); });
  waiter.start(+[] { REFUSED(try_take("never", small, patiently), KEEPER_LOST, "temporary", "has ended"); });
  CHECK((gpuferry_has_ended(guest) == 0 && gpuferry_has_ended(nullptr) == 0));

  gpuferry_close(made_space);
  waiter.finish();
  EVENTUALLY(gpuferry_has_ended(guest) == 1 && keepers_of(name).empty());
  REFUSED(gpuferry_describe(guest, "left", nullptr, nullptr, nullptr), KEEPER_LOST, "temporary", "has ended");
  REFUSED(gpuferry_open(name.c_str(), &late), KEEPER_LOST, "temporary", "has ended");
  MUST(gpuferry_release(guest, "left"));
  CHECK(keepers_of(name).empty());
  SAME(buffer.values(), small);
  gpuferry_close(guest);
  CHECK(make_temporary() != name);
  gpuferry_close(made_space);
}

PROMISE(an_ordinary_space_never_ends, "host") {
  space();
  kill_process(the_keeper());
  CHECK(gpuferry_has_ended(space()) == 0);
  SAME(get(put(small)), small);
}

PROMISE(a_temporary_spaces_keeper_and_memory_go_within_3_s_of_its_makers_death, "host sim gpu alone") {
  Worker maker, worker;
  const std::string name = maker.call(make_temporary);
  // The first run leaves what the driver keeps for good.
  const std::string first = make_temporary();
  worker.call(work_in, first, large);
  gpuferry_close(made_space);
  EVENTUALLY(keepers_of(first).empty());
  worker.call(drop_ended_handles);
  pause_for(moment);
  const auto gpu_room = [] { return backend() == Backend::host ? 0 : free_gpu_bytes(0); };
  const uint64_t room_before = gpu_room(), shared_before = shared_memory_bytes(worker.pid());
  worker.call(work_in, name, large);
  REQUIRE((gpu_room() < room_before || shared_memory_bytes(worker.pid()) > shared_before));

  const Milliseconds took = time_of([&] {
    maker.kill();
    EVENTUALLY(keepers_of(name).empty() && gpu_room() >= room_before &&
               shared_memory_bytes(worker.pid()) <= shared_before);
  });
  CHECK(took.count() <= 3000);
}

PROMISE(what_a_temporary_space_pinned_goes_at_the_next_call_in_another_space, "sim") {
  Worker worker;
  worker.call(work_in, make_temporary(), small);
  REQUIRE(count_calls(worker.pid(), "cuMemHostUnregister") <
          count_calls(worker.pid(), "cuMemHostRegister_v2"));
  gpuferry_close(made_space);
  EVENTUALLY(get(worker.put(small, resident()), on_host, releasing).bytes == Values(small).bytes &&
             count_calls(worker.pid(), "cuMemHostUnregister") ==
                 count_calls(worker.pid(), "cuMemHostRegister_v2"));
}

PROMISE(runs_in_temporary_spaces_grow_nothing, "host sim gpu") { run_often(8); }

PROMISE(two_hundred_runs_in_temporary_spaces_grow_nothing, "host sim long") { run_often(200); }

#ifndef _WIN32
PROMISE(a_forked_child_neither_ends_a_temporary_space_nor_keeps_it, "host linux") {
  const std::string name = make_temporary();
  CHECK(wait_for_child(fork_child([] {
          litter(made_space, small);
          gpuferry_close(made_space);
          return 0;
        })) == 0);
  MUST(gpuferry_describe(made_space, "left", nullptr, nullptr, nullptr));
  const Pid child = fork_child([] { return pause_for(patience), 0; });
  gpuferry_close(made_space);
  EVENTUALLY(keepers_of(name).empty());
  CHECK(is_running(child));
  kill_process(child);
}
#endif
