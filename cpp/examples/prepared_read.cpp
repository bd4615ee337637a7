// Reads an export whose shape is not known beforehand.
#include <gpuferry.hpp>
#include <iostream>

int main() {
  gpuferry::space space;
  const std::vector<float> values{1, 2, 3};
  space.export_array("model", values);

  auto read = space.prepare_read("model", gpuferry::options().release());
  std::vector<float> model(read.describe().size()); // if this throws, "model" stays
  read.fill(gpuferry::view<float>(model.data(), read.describe(), gpuferry::host));
  read.commit();
  std::cout << model.size() << " values, " << space.list().size() << " left\n"; // prints: 3 values, 0 left
}
