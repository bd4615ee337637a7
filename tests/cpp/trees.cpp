// Trees, and the options that came with them.
#include "support.hpp"

#include <cmath>

static_assert(!std::is_copy_constructible_v<gf::tree> && std::is_nothrow_move_constructible_v<gf::tree>);
static_assert(std::is_convertible_v<const gf::tree &, gf::view<const void>>);
static_assert(!std::is_convertible_v<const gf::tree &, gf::view<void>>);

namespace {

template <class Weights, class Loss> gf::tree model_of(Weights &weights, Loss &loss) {
  gf::tree model;
  model.add(model.add_list(gf::tree::root, "layers"), {}, weights);
  model.add(gf::tree::root, "loss", loss);
  model.add_text(gf::tree::root, "unit", std::string_view("nats and more", 4));
  return model;
}

} // namespace

TEST_CASE_FIXTURE(fixture, "a tree goes wherever a view does") {
  const auto first = upload({1, 8}), second = upload({5, 4}), weights = upload({0, 0});
  const floats low{1}, high{3};
  floats loss{0};
  gf::tree result = model_of(weights, loss), constant = model_of(first, low);
  const std::vector<std::string> keys{space.export_array(constant),
                                      space.export_array("b", model_of(second, high))};

  space.read("b", result);
  CHECK(download(weights) == floats{5, 4});
  space.reduce(gf::op::mean, keys, result, gf::options().weights({3, 1}));
  CHECK(download(weights) == floats{2, 7});
  CHECK(loss == floats{1.5});
  CHECK_STATUS(invalid_argument, space.read("b", constant));
  CHECK_STATUS(mismatch, space.describe("b"));

  gf::tree operations;
  operations.add_text(gf::tree::root, "layers", "mean");
  operations.add_text(gf::tree::root, "loss", "max");
  const std::string total = space.new_total(gf::op::by_branch, gf::options().operations(operations));
  space.accumulate(total, constant);
  space.accumulate(total, model_of(second, high), gf::options().weights({3}));
  CHECK(space.collect(total, 2, result) == 2);
  CHECK(download(weights) == floats{4, 5});
  CHECK(loss == floats{3});
}

TEST_CASE_FIXTURE(fixture, "a described tree becomes a target") {
  const auto weights = upload({1, 8});
  const floats loss{2};
  const std::string key = space.export_array(model_of(weights, loss));
  gf::prepared_read read = space.prepare_concat(0, {key, key});
  CHECK_STATUS(mismatch, read.describe());
  gf::tree result = read.describe_tree();
  const gf::tree::node layer = result.find({"layers", "0"});
  CHECK(result.size() == 5);
  CHECK(result.array(layer).shape() == gf::extents{4});
  CHECK(result.text(result.find({"unit"})) == "nats");
  CHECK_STATUS(mismatch, result.array<double>(layer));
  CHECK_STATUS(mismatch, result.array(gf::tree::root));
  CHECK_STATUS(mismatch, result.text(layer));
  CHECK_STATUS(mismatch, result.find({"layers", "1"}));

  floats layers(4), losses(2);
  result.set_array(layer, layers);
  result.set_array(result.find({"loss"}), losses);
  read.fill(result);
  CHECK(layers == floats{1, 8, 1, 8});
  CHECK(losses == floats{2, 2});
  CHECK(space.prepare_read(export_floats({1})).describe_tree().array(gf::tree::root).size() == 1);
}

TEST_CASE_FIXTURE(fixture, "a buffer may hold a tree") {
  const gf::view<float> weights(static_cast<float *>(nullptr), {2}, device);
  const floats loss{0};
  gf::buffer<void> shared = space.alloc(model_of(weights, loss));
  const gf::tree own = shared.as_tree();
  const floats values{6, 7};
  gf::copy(own.array(own.find({"layers", "0"})), values);

  const std::string key = shared.publish();
  CHECK_STATUS(mismatch, space.import_array(key, device));
  gf::buffer<const void> imported = space.import_tree(key, device);
  const gf::buffer<const void> moved = std::move(imported);
  const gf::tree arrived = moved.as_tree();
  CHECK(download(arrived.array<float>(arrived.find({"layers", "0"}))) == values);
  CHECK(download(space.import_array<float>(space.export_array(moved), device,
                                           gf::options().path({"layers", "0"}))) == values);
}

TEST_CASE_FIXTURE(fixture, "options keep their lists when they are copied") {
  const std::vector<std::string> keys{export_floats({1, NAN, 3}), export_floats({5, 6, 7})};
  const gf::options tiled = gf::options().tiles({0, 1}, {5}).type(gf::dtype::f64);
  std::vector<double> image(5);
  space.reduce(gf::op::nanmean, keys, image, tiled);
  CHECK(image == std::vector<double>{1, 5, 4.5, 7, 0});

  const gf::options backwards = gf::options().part({{2, 2, -1}});
  floats two(2);
  space.read(keys[1], two, backwards);
  CHECK(two == floats{7, 6});
  CHECK_STATUS(invalid_argument, space.reduce(gf::op::sum, keys, two, gf::options().weights({})));
}
