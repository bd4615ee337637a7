// Brings parts of a host array to a GPU: as packed byte ranges, and through a pinned window.
#include <gpuferry.hpp>
#include <iostream>
#include <numeric>

int main() {
  gpuferry::space space;
  auto table = space.alloc<int>(1000, gpuferry::host, gpuferry::options().writable());
  std::iota(table.data(), table.data() + table.size(), 0);

  const int device = gpuferry::device_count() > 0 ? 0 : gpuferry::host;
  const auto pieces = space.alloc<int>(3, device);
  gpuferry::copy_ranges(pieces, table, {{500 * sizeof(int), 2 * sizeof(int)}, {0, sizeof(int)}});

  std::vector<int> seen(3);
  gpuferry::copy(seen, pieces);
  std::cout << seen[0] << ' ' << seen[1] << ' ' << seen[2] << '\n'; // prints: 500 501 0

  if (device != gpuferry::host) {
    const auto window = table.pin({100 * sizeof(int), 3 * sizeof(int)}, device);
    gpuferry::copy(pieces, window); // or a kernel that reads or writes window.data()
  }
}
