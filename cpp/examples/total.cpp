// A running total, which any number of processes may add to.
#include <gpuferry.hpp>
#include <iostream>

int main() {
  using namespace std::chrono_literals;
  gpuferry::space space;
  const std::string ticket = space.new_total(gpuferry::op::sum); // hand it to the workers

  for (int k = 1; k <= 100; ++k) { // In the workers.
    const std::vector<int> values{1, k};
    space.accumulate(ticket, values);
  }

  // In any process: wait up to 5 s for 100 additions, combine them, and end the total.
  std::vector<int> sum(2);
  const auto count = space.collect(ticket, 100, sum, gpuferry::options(5s).release());
  std::cout << sum[1] << " from " << count << " additions\n"; // prints: 5050 from 100 additions
}
