// A producer computes into a buffer and publishes it, and a reader uses it in place.
#include <gpuferry.hpp>
#include <iostream>

int main() {
  const int device = gpuferry::device_count() > 0 ? 0 : gpuferry::host;
  gpuferry::space space;
  auto frame = space.alloc<float>(1024, device);
  std::vector<float> seen(1024);

  for (int round = 1; round <= 3; ++round) {
    const std::vector<float> values(1024, static_cast<float>(round));
    gpuferry::copy(frame, values); // or a kernel that writes frame.data()
    frame.publish("frame");

    { // In the reader.
      const auto held = space.import_array<float>("frame", device, gpuferry::forever);
      gpuferry::copy(seen, held); // or a kernel that reads held.data()
      space.release("frame");
    }

    frame.reclaim(gpuferry::forever); // waits for the release, and for readers to leave
  }
  std::cout << seen[0] << '\n'; // prints: 3
}
