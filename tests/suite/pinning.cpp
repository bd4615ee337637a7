// Windows of host buffers, pinned for a GPU.
#include "support/ranges.hpp"
#include "support/suite.hpp"

#include <list>

namespace {

constexpr Spec words{GPUFERRY_U32, {1531, 1543}}; // just over 9 MiB
constexpr gpuferry_range middle{MiB + 4, 5 * MiB + 8}, shifted{MiB + 4096, 6 * MiB};

Buffer host_buffer(const Options &options = writable) {
  Buffer buffer = Buffer::allocate(words, GPUFERRY_HOST, options);
  buffer.fill(words);
  return buffer;
}

Spec spec_of_range(gpuferry_range range) {
  return {words.type, {static_cast<int64_t>(range.size_bytes / 4)}};
}

uint64_t pinned_now() {
  return reinterpret_cast<uint64_t (*)()>(cu::find_symbol("gpuferry_sim_pinned_bytes"))();
}

} // namespace

PROMISE(window_is_its_part_of_the_buffer_on_a_gpu, "sim gpu") {
  const Buffer buffer = host_buffer();
  const Values values = words;
  const uint64_t size = words.size_bytes();
  for (const gpuferry_range range : Ranges{middle, {0, 4}, {size - 4, 4}, {4092, 8}, {0, size}}) {
    INFO(range.size_bytes, " bytes at ", range.offset_bytes);
    const Window window(buffer, range);
    const gpuferry_array view = window.view();
    CHECK(view.device == 0);
    CHECK(view.ndim == 1);
    CHECK(view.type == words.type);
    SAME(window.bytes(), plain_pack(values, {range}));
  }
  SAME(Window(buffer).bytes(), plain_pack(values, {{0, size}}));
  CHECK(spec_of(Window(buffer, {8, 0}).view()).count() == 0);

  // It is the same memory, both ways.
  const Window window(buffer, middle);
  buffer.fill(words.seeded(2));
  SAME(window.bytes(), plain_pack(words.seeded(2), {middle}));
  const Values written = spec_of_range(middle).seeded(3);
  upload(window.view(), written);
  Values expected = words.seeded(2);
  std::copy(written.bytes.begin(), written.bytes.end(), expected.bytes.begin() + middle.offset_bytes);
  SAME(buffer.values(), expected);
}

PROMISE(kernels_read_and_write_a_window, "sim gpu") {
  const Buffer buffer = host_buffer();
  const Window window(buffer, middle);
  const gpuferry_array view = window.view();
  const Values part(spec_of_range(middle), plain_pack(words, {middle}).bytes);

  gpuferry_ticket total{};
  MUST(gpuferry_new_total(space(), nullptr, GPUFERRY_SUM, nullptr, &total));
  MUST(gpuferry_accumulate(space(), total.text, &view, nullptr));
  MUST(gpuferry_accumulate(space(), total.text, &view, nullptr));
  const Array sum(part.spec, 0);
  MUST(gpuferry_collect(space(), total.text, 2, sum, nullptr, nullptr));
  SAME(sum.values(), plain_fold(GPUFERRY_SUM, 0, {part, part}));

  const std::vector<Spec> specs = series(part.spec, 2);
  const Words keys = put_all(specs);
  MUST(gpuferry_reduce(space(), GPUFERRY_MAX, Keys(keys), 2, &view, nullptr));
  SAME(Values(part.spec, plain_pack(buffer.values(), {middle}).bytes),
       plain_fold(GPUFERRY_MAX, 0, values_of(specs)));
}

PROMISE(windows_overlap_freely_and_outlast_their_buffer, "sim gpu") {
  Buffer buffer = host_buffer();
  const std::string ticket = buffer.publish();
  const Values values = words;
  Window first(buffer, middle), twin(buffer, middle), second(buffer, shifted), all(buffer);
  Buffer imported = Buffer::import(ticket, 0); // which pins all of it too
  CHECK(gpuferry_last_routes() == by_host);
  MUST(first.close());
  SAME(twin.bytes(), plain_pack(values, {middle}));
  MUST(all.close());
  MUST(twin.close());
  SAME(imported.values(), values);
  MUST(imported.close());

  release(ticket);
  MUST(buffer.close());
  close_space();
  Buffer::allocate(words, GPUFERRY_HOST, writable).fill(words.seeded(2));
  SAME(second.bytes(), plain_pack(values, {shifted}));
}

PROMISE(window_keeps_a_pooled_block_from_being_reused, "sim") {
  Buffer own = host_buffer({});
  const Window of_own(own, middle);
  MUST(own.close());
  Worker exporter;
  const std::string ticket = exporter.put_from(GPUFERRY_HOST, words);
  Buffer imported = Buffer::import(ticket, GPUFERRY_HOST);
  const Window of_import(imported, middle);
  MUST(imported.close());
  release(ticket);
  for (uint64_t seed = 2; seed < 5; ++seed) {
    release(put_from(GPUFERRY_HOST, words.seeded(seed)));
    release(exporter.put_from(GPUFERRY_HOST, words.seeded(seed)));
  }
  SAME(of_own.bytes(), plain_pack(words, {middle}));
  SAME(of_import.bytes(), plain_pack(words, {middle}));
}

PROMISE(window_of_an_import_is_as_writable_as_the_import, "sim gpu") {
  Worker owner;
  const std::string ticket = owner.call(hold_allocation, words, GPUFERRY_HOST, writable);
  const Spec other = spec_of_range({0, words.size_bytes()}).seeded(2);
  const Array update(other, 0);
  update.filled();

  const Window reading(Buffer::import(ticket, GPUFERRY_HOST));
  const gpuferry_array read_only = reading.view();
  SAME(reading.bytes(), plain_pack(words, {{0, words.size_bytes()}}));
  REFUSED(gpuferry_copy(&read_only, update, nullptr), INVALID_ARGUMENT, "read-only|import");

  const Window writing(Buffer::import(ticket, GPUFERRY_HOST, writable));
  const gpuferry_array target = writing.view();
  MUST(gpuferry_copy(&target, update, nullptr));
  CHECK(owner.call(
      +[](Spec spec) { return held().back().values().bytes == Values(spec).bytes; }, other));
  SAME(download(read_only), other);
}

PROMISE(window_of_a_small_export_starts_at_that_export, "sim") {
  Worker exporter;
  const std::vector<Spec> specs = series(small, 3);
  for (const Spec &spec : specs) {
    const Buffer imported = Buffer::import(exporter.put_from(GPUFERRY_HOST, spec), GPUFERRY_HOST);
    SAME(Window(imported, {12, 400}).bytes(), plain_pack(spec, {{12, 400}}));
  }
}

PROMISE(only_the_window_is_pinned_and_only_until_it_is_closed, "sim") {
  const Buffer buffer = host_buffer();
  const uint64_t before = pinned_now();
  Window window(buffer, {3 * MiB + 4, MiB});
  CHECK(pinned_now() >= before + MiB);
  CHECK(pinned_now() <= before + 4 * MiB);
  gpuferry_pointer_facts facts{};
  MUST(gpuferry_inspect_pointer(static_cast<char *>(buffer.view().data) + 3 * MiB + 4, &facts));
  CHECK(facts.kind == GPUFERRY_MEMORY_HOST);
  MUST(window.close());
  CHECK(pinned_now() == before);
}

PROMISE(host_memory_inside_a_window_is_copied_with_no_ring, "sim") {
  const Buffer buffer = host_buffer();
  const Window window(buffer, shifted);
  const uint64_t pinned_bytes = most_pinned_bytes(own_pid());
  const Ranges inside = {{4 * MiB, 3 * MiB}, {2 * MiB + 1, 2 * MiB}};
  SAME(packed(buffer.view(), inside), plain_pack(words, inside));

  const Spec spec = bytes_spec(5 * MiB);
  const gpuferry_array part = spec.at(static_cast<char *>(buffer.view().data) + 2 * MiB, GPUFERRY_HOST);
  const Array on_gpu(spec, 0), back(spec, 0);
  MUST(gpuferry_copy(&part, on_gpu.filled(), nullptr));
  MUST(gpuferry_copy(back, &part, nullptr));
  SAME(download(part), spec);
  SAME(back.values(), spec);
  CHECK(most_pinned_bytes(own_pid()) == pinned_bytes);

  const Ranges straddling = {{0, 3 * MiB}, {6 * MiB, 3 * MiB}};
  SAME(packed(buffer.view(), straddling), plain_pack(buffer.values(), straddling));
}

PROMISE(window_dies_with_a_device_reset_and_is_pinned_again, "sim gpu") {
  const Buffer buffer = host_buffer();
  Window window(buffer, middle);
  reset_device(0);
  gpuferry_array view{};
  REFUSED(gpuferry_buffer_array(window, &view), DEVICE_RESET, "reset");
  SAME(packed(buffer.view(), {middle}), plain_pack(words, {middle}));
  const Window again(buffer, middle);
  window.close(); // which must not unpin the new one
  SAME(again.bytes(), plain_pack(words, {middle}));
  SAME(buffer.values(), words);
}

PROMISE(buffer_that_died_with_a_reset_has_no_say_over_new_memory_at_its_address, "sim") {
  constexpr Spec wide{GPUFERRY_U8, {48 * MiB}};
  const std::string key = put(large);
  const Buffer dead = Buffer::allocate(wide, 0, Options().routes(by_host));
  const cu::Address start = cu::address(dead.view().data);
  dead.publish();
  reset_device(0);
  // The system gives out the addresses that were freed, in time.
  std::list<Array> arrays;
  while (cu::address(arrays.emplace_back(large, 0).data()) - start >= wide.size_bytes())
    REQUIRE(arrays.size() < 128);
  MUST(gpuferry_read(space(), key.c_str(), arrays.back(), nullptr));
  SAME(arrays.back().values(), large);
}

PROMISE(window_is_pinned_for_the_gpu_that_was_named, "sim") {
  simulate({{"GPUS", "3"}});
  const Buffer buffer = host_buffer();
  const Window on_two(buffer, middle, 2);
  CHECK(on_two.view().device == 2);
  CHECK(gpus_with_a_context(own_pid()) == Gpus{2});
  SAME(packed(buffer.view(), {middle}, {1}), plain_pack(words, {middle}));
  const Window on_one(buffer, shifted, 1);
  reset_device(2);
  SAME(on_one.bytes(), plain_pack(words, {shifted}));
  SAME(packed(buffer.view(), {middle}, {1}), plain_pack(words, {middle}));
}

PROMISE(pinning_refuses_what_is_no_window_of_a_host_buffer, "sim") {
  const Buffer buffer = host_buffer();
  const uint64_t size = words.size_bytes();
  gpuferry_buffer *pinned = nullptr;
  for (const gpuferry_range range : Ranges{{size - 4, 8}, {size + 4, 0}, {UINT64_MAX - 3, 8}, {2, 4}, {4, 6}})
    REFUSED(gpuferry_pin(buffer, &range, 0, nullptr, &pinned), INVALID_ARGUMENT, "window|range");
  REFUSED(gpuferry_pin(nullptr, nullptr, 0, nullptr, &pinned), INVALID_ARGUMENT, "NULL");
  REFUSED(gpuferry_pin(buffer, nullptr, 0, nullptr, nullptr), INVALID_ARGUMENT, "NULL");
  REFUSED(gpuferry_pin(buffer, nullptr, GPUFERRY_HOST, nullptr, &pinned), INVALID_ARGUMENT, "GPU");
  REFUSED(gpuferry_pin(buffer, nullptr, 7, nullptr, &pinned), NO_GPU, "7");
  REFUSED(gpuferry_pin(Buffer::allocate(small, 0), nullptr, 0, nullptr, &pinned), INVALID_ARGUMENT, "host");

  const Window window(buffer, middle);
  REFUSED(gpuferry_pin(window, nullptr, 0, nullptr, &pinned), INVALID_ARGUMENT, "host|window");
  REFUSED(gpuferry_publish(window, nullptr, nullptr, nullptr), INVALID_ARGUMENT, "window");
  REFUSED(gpuferry_reclaim(window, nullptr), INVALID_ARGUMENT, "window");

  fail_driver_calls("cuMemHostRegister_v2=2");
  REFUSED(gpuferry_pin(buffer, &shifted, 0, nullptr, &pinned), OUT_OF_MEMORY, "memory");
  fail_driver_calls("");
  CHECK(pinned == nullptr);
  SAME(Window(buffer, shifted).bytes(), plain_pack(words, {shifted}));
}

PROMISE(pinning_needs_a_gpu, "host") {
  gpuferry_buffer *pinned = nullptr;
  REFUSED(gpuferry_pin(host_buffer(), nullptr, 0, nullptr, &pinned), NO_GPU, "driver|GPU");
}

PROMISE(huge_host_array_is_read_with_little_pinned_memory, "sim slow") {
  constexpr uint64_t size = 160 * MiB;
  const Buffer buffer = Buffer::allocate(bytes_spec(size), GPUFERRY_HOST, writable);
  const gpuferry_array view = buffer.view();
  for (uint64_t page = 0; page < size / 4096; ++page)
    std::memset(static_cast<char *>(view.data) + page * 4096, static_cast<int>(page % 251), 4096);
  const std::string ticket = buffer.publish();

  const Ranges ranges = scattered(size, 136, MiB, MiB);
  const Values expected = plain_pack(view.data, ranges);
  SAME(packed(Buffer::import(ticket, GPUFERRY_HOST).view(), ranges), expected);
  SAME(get_ranges(ticket, ranges), expected);
  const Array whole(bytes_spec(size), 0);
  MUST(gpuferry_read(space(), ticket.c_str(), whole, nullptr));
  MUST(gpuferry_copy(&view, whole, nullptr));
  SAME(plain_pack(view.data, ranges), expected);
  CHECK(most_pinned_bytes(own_pid()) > 0);
  CHECK(most_pinned_bytes(own_pid()) < 128 * MiB);
}
