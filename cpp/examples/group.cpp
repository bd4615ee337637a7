// Every rank makes the same calls. There is one, unless the command line gives a rank and a size.
#include <gpuferry.hpp>
#include <iostream>

namespace gf = gpuferry;

int main(int argc, char **argv) {
  const int rank = argc == 3 ? std::stoi(argv[1]) : 0, size = argc == 3 ? std::stoi(argv[2]) : 1;
  gf::space space;
  gf::group group(space, "solver", rank, size, std::chrono::seconds(60));

  std::vector<double> x{1, 2};
  group.all_reduce(gf::op::sum, x, x); // in place

  gf::delivery all = group.all_gather(0, x, {}); // no target: its size is not yet known
  std::vector<double> joined(all.describe().size());
  all.fill(0, joined);
  std::cout << joined.size() << " values\n"; // prints: 2 values
}
