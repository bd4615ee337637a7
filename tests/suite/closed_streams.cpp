// A program that has closed its standard streams, and prints all the same.
#include "support/group.hpp"

#include <array>
#include <atomic>
#include <thread>

#include <fcntl.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

namespace {

// Whether any of the three is more than a placeholder. It neither reads nor writes.
bool is_any_stream_open() {
  for (int number = 0; number < 3; ++number)
    if (const int flags = fcntl(number, F_GETFL); flags >= 0 && (flags & O_PATH) == 0)
      return true;
  return false;
}

// Makes `close` leave 0 to 2 open from now on, so that a file which had one of them only for a moment still
// shows.
void keep_whatever_takes_a_stream() {
  std::array<sock_filter, 6> rules{{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_close, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args)),
      BPF_JUMP(BPF_JMP | BPF_JGT | BPF_K, STDERR_FILENO, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO), // of 0, which is success
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  const sock_fprog program{rules.size(), rules.data()};
  REQUIRE(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);
}

// Says whether the streams stayed closed throughout `work`, as a thread that keeps printing sees them.
bool streams_stay_closed_during(const std::function<void()> &work) {
  int saved[3];
  for (int number = 0; number < 3; ++number)
    saved[number] = fcntl(number, F_DUPFD_CLOEXEC, 3);
  syscall(SYS_close_range, STDIN_FILENO, STDERR_FILENO, 0);
  std::atomic<bool> is_done{false}, was_open{false};
  std::thread printer([&] {
    while (!is_done)
      if (write(1, "text", 4) >= 0 || write(2, "text", 4) >= 0 || is_any_stream_open())
        was_open = true;
  });
  std::packaged_task<void()> task(work); // which keeps a failure until it can be printed
  task();
  is_done = true;
  printer.join();
  const bool stayed_closed = !was_open && !is_any_stream_open();
  for (int number = 0; number < 3; ++number) {
    dup2(saved[number], number);
    close(saved[number]);
  }
  task.get_future().get();
  return stayed_closed;
}

} // namespace

// The streams are closed anew for each step, so that each must look after itself.
PROMISE(closed_standard_streams_are_never_taken, "host sim gpu") {
  if (is_sanitized)
    skip("a sanitizer opens files of its own, and objects to writes that race with them");
  if (syscall(SYS_close_range, ~0U, ~0U, 0) != 0)
    skip("this needs Linux 5.9");
  Worker worker, exporter;
  worker.call(keep_whatever_takes_a_stream);
  CHECK(worker.call(+[] { return streams_stay_closed_during([] { space(); }); })); // starts the keeper
  if (backend() != Backend::host)
    CHECK(worker.call(+[] { return streams_stay_closed_during([] { gpuferry_device_count(nullptr); }); }));
  CHECK(worker.call(+[] {
    const Array source(large, place());
    source.filled();
    return streams_stay_closed_during([&] { gpuferry_export(space(), "own", source, nullptr, nullptr); });
  }));
  SAME(get("own"), large);

  for (const Spec &spec : series(large, 4)) {
    exporter.call(hold_allocation, spec, place(), writable); // in a block of its own
    CHECK(worker.call(
        +[](const std::string &key) {
          return streams_stay_closed_during([&] { hold_import(key, place(), writable); });
        },
        listed_tickets().back()));
    worker.call(check_held, spec);
  }

  CHECK(worker.call(+[] {
    const Array source(large, place());
    source.filled();
    gpuferry_group *&group = grouped::self.group;
    MUST(gpuferry_new_queue(space(), "queue", 0, nullptr, nullptr));
    MUST(gpuferry_new_total(space(), "total", GPUFERRY_SUM, nullptr, nullptr));
    const std::function<void()> steps[] = {
        [&] { MUST(gpuferry_accumulate(space(), "total", source, nullptr)); },
        [&] { MUST(gpuferry_put(space(), "queue", source, nullptr)); },
        [&] { MUST(gpuferry_take(space(), "queue", source, nullptr)); },
        [&] { MUST(gpuferry_group_join(space(), "alone", 0, 1, nullptr, &group)); },
        [&] { MUST(gpuferry_group_all_reduce(group, GPUFERRY_SUM, source, source, nullptr, nullptr)); },
    };
    return std::all_of(std::begin(steps), std::end(steps), streams_stay_closed_during);
  }));
}
