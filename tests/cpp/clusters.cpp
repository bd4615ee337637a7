// The header's clusters, with the simulated driver's NCCL. tests/suite runs the real one.
#include "support.hpp"

#include <future>

namespace {

bool has_stand_in() {
#ifdef _WIN32
  return false;
#else
  const char *backend = std::getenv("GPUFERRY_SUITE_BACKEND");
  return backend != nullptr && std::string_view(backend) == "sim";
#endif
}

} // namespace

TEST_CASE_FIXTURE(fixture, "a cluster takes its rank, root and options" * doctest::skip(!has_stand_in())) {
  // First, since these wait for the whole GPU, where the other rank's kernel would be waiting for this one.
  const std::vector<std::string> keys{export_floats({1, 2}), export_floats({3, 4})};
  const std::string id = gf::new_cluster_id();
  std::promise<void> has_sum;
  const std::future<void> summed = has_sum.get_future();
  auto other = std::async(std::launch::async, [&] {
    const gf::cluster second("'GPUFERRY" + id.substr(id.find('-')) + "'", 1, 2, device, 60s);
    const floats values{10, 1};
    floats peak(2);
    const std::string key = space.export_array(values);
    second.reduce(space, gf::op::sum, {key}, 0, {});
    // The root's copy of its result waits for the whole GPU too.
    summed.wait_for(60s);
    second.reduce(space, gf::op::max, {key}, gf::all_ranks, peak, gf::options().release());
    return peak;
  });
  gf::cluster first(id, 0, 2, device, 60s);
  CHECK((first.rank() == 0 && first.size() == 2));
  floats result(2);
  first.reduce(space, gf::op::sum, keys, 0, result);
  has_sum.set_value();
  CHECK(result == floats{14, 7});
  first.reduce(space, gf::op::max, keys, gf::all_ranks, result, gf::options().release());
  CHECK(result == floats{10, 4});
  CHECK(other.get() == result);
  CHECK(space.list().empty());

  first.close();
  CHECK_FALSE(first);
  CHECK_STATUS(invalid_argument, first.reduce(space, gf::op::sum, keys, 0, result));
  CHECK_STATUS(timeout, gf::cluster(gf::new_cluster_id(), 0, 2, device, 1ms));
}
