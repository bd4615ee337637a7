// Does other work between the slices of a wait.
#include <gpuferry.hpp>
#include <iostream>

int main() {
  using namespace std::chrono_literals;
  gpuferry::space space;
  gpuferry::pausable_wait wait(50ms);
  std::vector<int> value{0};
  for (;;) {
    try {
      space.read("answer", value, gpuferry::options(10s).wait(wait).release());
      break;
    } catch (const gpuferry::error &paused) {
      if (paused.code() != gpuferry::status::pending)
        throw;
      const std::vector<int> answer{42}; // Other work, which may call gpuferry.
      space.export_array("answer", answer);
    }
  }
  std::cout << value[0] << '\n'; // prints: 42
}
