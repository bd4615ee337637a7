// GPUFERRY_ROUTES, which shuts a route out of a program that names none.
#include "support/suite.hpp"
#include "support/totals.hpp"

namespace {

void allow_routes(const char *list) { set_environment("GPUFERRY_ROUTES", list); }

} // namespace

PROMISE(setting_shuts_the_peer_route_out_of_reads_and_copies, "sim") {
  simulate({{"GPUS", "2"}, {"PEER", "all"}});
  const std::string ticket = Worker().put_from(1, large);
  const Array source(large, 1), target(large, 0);
  source.filled();
  for (const auto &[list, route] :
       {std::pair{"", peer}, {"-peer", staged}, {"Mapped, Staged, Host", staged}}) {
    INFO(get_environment("GPUFERRY_ROUTES"));
    allow_routes(list);
    SAME(get(ticket), large);
    CHECK(gpuferry_last_routes() == route);
    SAME(Buffer::import(ticket).values(), large);
    CHECK(gpuferry_last_routes() == route);
    MUST(gpuferry_copy(target, source, nullptr));
    CHECK(gpuferry_last_routes() == route);
    SAME(target.values(), large);
  }
  REFUSED(gpuferry_read(space(), ticket.c_str(), target, releasing.routes(peer)), NO_ROUTE,
          "GPUFERRY_ROUTES");
  CHECK(status_of(ticket) == GPUFERRY_OK);
  REFUSED(gpuferry_export(space(), "unreadable", source, Options().routes(peer), nullptr), NO_ROUTE,
          "GPUFERRY_ROUTES");
}

PROMISE(setting_forces_a_route_for_exports_buffers_and_totals_of_any_size, "sim gpu") {
  for (const auto &[list, route] : {std::pair{"staged", staged}, {"mapped", mapped}, {"host", by_host}}) {
    allow_routes(list);
    for (const Spec &spec : {small, large}) {
      INFO(get_environment("GPUFERRY_ROUTES"), ", bytes: ", spec.size_bytes());
      SAME(get(put(spec), {}, releasing), spec);
      CHECK(gpuferry_last_routes() == route);

      const Buffer buffer = Buffer::allocate(spec);
      buffer.fill(spec);
      SAME(get(buffer.publish(), {}, releasing), spec);
      CHECK(gpuferry_last_routes() == route);

      const std::string total = new_total(GPUFERRY_SUM);
      add(total, spec);
      SAME(collected(total, 1), sum_of({spec}));
      CHECK(gpuferry_last_routes() == route);
    }
  }
}

PROMISE(setting_leaves_a_host_array_its_only_route, "host sim") {
  allow_routes("staged");
  const Array source(large, GPUFERRY_HOST);
  gpuferry_ticket ticket;
  MUST(gpuferry_export(space(), nullptr, source.filled(), nullptr, &ticket));
  SAME(get(ticket.text), large);
  CHECK(gpuferry_last_routes() == by_host);
}

PROMISE(setting_that_names_no_route_is_refused_and_loses_nothing, "host sim") {
  const std::string ticket = put(small), total = new_total(GPUFERRY_SUM);
  const Array array(small, place());
  allow_routes("stagd");
  gpuferry_ticket made;
  REFUSED(gpuferry_export(space(), nullptr, array.filled(), nullptr, &made), INVALID_ARGUMENT,
          "GPUFERRY_ROUTES", "stagd");
  REFUSED(gpuferry_accumulate(space(), total.c_str(), array, nullptr), INVALID_ARGUMENT, "GPUFERRY_ROUTES");
  REFUSED(gpuferry_read(space(), ticket.c_str(), array, releasing), INVALID_ARGUMENT, "GPUFERRY_ROUTES");
  allow_routes("");
  SAME(get(ticket), small);
  add(total, small);
  SAME(collected(total, 1), small);
}
