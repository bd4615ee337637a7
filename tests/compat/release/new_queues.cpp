// Queues, ids and temporary spaces never reach the release's keeper or its processes.
#include "old_worker.hpp"
#include "support/queues.hpp"

namespace {

constexpr int64_t some_id = 7;

gpuferry_status try_add_with_id(const std::string &total) {
  Options options;
  options.raw.id = &some_id;
  return try_add(total, counts, place(), options);
}

void check_queues_under_old_keeper(OldWorker &old) {
  const std::string total = new_total(),
                    own = put(small, Options().lifetime(GPUFERRY_LIFETIME_PROCESS), "own");
  gpuferry_space *temporary = nullptr;
  REFUSED(gpuferry_new_queue(space(), "queue", 0, nullptr, nullptr), VERSION_MISMATCH, "restart");
  REFUSED(try_enqueue("queue", small), VERSION_MISMATCH, "restart");
  REFUSED(try_take("queue", small), VERSION_MISMATCH, "restart");
  REFUSED(try_add_with_id(total), VERSION_MISMATCH, "restart");
  REFUSED(gpuferry_open_temporary(&temporary, nullptr), VERSION_MISMATCH, "older");
  // A lost connection would have ended this export.
  old.expect("own", small);
  CHECK(listed_tickets() == Words{total, own});
}

void old_process_lists_and_releases_a_queue(const std::string &queue) {
  REFUSED(status_of(queue), MISMATCH, "is a queue");
  REFUSED(try_add(queue, small), MISMATCH, "is a queue");
  gpuferry_listing *listing = nullptr;
  MUST(gpuferry_list(space(), nullptr, nullptr, &listing));
  REQUIRE(gpuferry_listing_count(listing) == 1);
  const gpuferry_entry *entry = gpuferry_listing_entry(listing, 0);
  CHECK((entry->array.type == GPUFERRY_U8 && entry->size_bytes == small.size_bytes()));
  gpuferry_listing_close(listing);
  release(queue);
}

void check_queues_under_new_keeper(OldWorker &old) {
  const std::string queue = new_queue();
  enqueue(queue, small);
  old.call(old_process_lists_and_releases_a_queue, queue);
  CHECK(listed_tickets().empty());

  const std::string total = new_total();
  MUST(try_add_with_id(total));
  MUST(try_add_with_id(total));
  old.expect_total(total, counts, 1);
}

} // namespace

PROMISE(queues_and_ids_are_kept_from_what_is_too_old_for_them, "host sim") {
  OldWorker old;
  if (has_released_keeper())
    check_queues_under_old_keeper(old);
  else
    check_queues_under_new_keeper(old);
}
