// Bad input gets its status and a message that names the cause. Nothing crashes, and no export is lost.
#include "support/suite.hpp"

namespace {

// Another process's export, named "good", which must be all that the space holds when the test ends.
struct Bystander {
  Bystander() : ticket(Worker().put(small, resident(), "good")), target(small, place()) {}
  void check_unharmed() const {
    CHECK(listed_tickets() == Words{ticket});
    SAME(get("good"), small);
  }

  const std::string ticket;
  const char *const good = "good";
  const Array target;
};

// Hands the array to every call that takes one.
void check_array_is_refused(const Bystander &bystander, const gpuferry_array &array, gpuferry_status expected,
                            const std::string &cause) {
  const auto check = [&](const char *call, gpuferry_status status) {
    refused(status, expected, {cause}, call, __FILE__, __LINE__);
  };
  check("export", gpuferry_export(space(), "good", &array, nullptr, nullptr));
  check("read", gpuferry_read(space(), "good", &array, releasing));
  check("reduce", gpuferry_reduce(space(), GPUFERRY_SUM, &bystander.good, 1, &array, releasing));
  check("concat", gpuferry_concat(space(), 0, &bystander.good, 1, &array, releasing));
  const Array sound(small, GPUFERRY_HOST);
  check("copy to", gpuferry_copy(&array, sound, nullptr));
  check("copy from", gpuferry_copy(sound, &array, nullptr));
}

void check_key_is_refused(const Bystander &bystander, const std::string &key, gpuferry_status expected,
                          const std::string &cause) {
  INFO("the key is \"", key, "\"");
  const auto check = [&](const char *call, gpuferry_status status) {
    refused(status, expected, {cause}, call, __FILE__, __LINE__);
  };
  const Words keys = {"good", key};
  gpuferry_buffer *buffer = nullptr;
  check("describe", status_of(key));
  check("read", gpuferry_read(space(), key.c_str(), bystander.target, releasing));
  check("import", gpuferry_import(space(), key.c_str(), place(), releasing, &buffer));
  check("reduce", gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 2, bystander.target, releasing));
  check("describe_concat", gpuferry_describe_concat(space(), 0, Keys(keys), 2, releasing, nullptr));
}

gpuferry_array changed(gpuferry_array array, void (*change)(gpuferry_array &)) {
  change(array);
  return array;
}

} // namespace

PROMISE(null_arguments_are_refused, "host") {
  const Bystander bystander;
  const Array &target = bystander.target;
  const char *const *keys = &bystander.good;
  const std::array<const char *, 2> with_null = {"good", nullptr};
  gpuferry_buffer *buffer = nullptr;
  gpuferry_listing *listing = nullptr;
  gpuferry_array array{};

#define NULL_REFUSED(call) REFUSED(call, INVALID_ARGUMENT, "NULL")
  NULL_REFUSED(gpuferry_open(nullptr, nullptr));
  NULL_REFUSED(gpuferry_export(nullptr, nullptr, target, nullptr, nullptr));
  NULL_REFUSED(gpuferry_export(space(), "good", nullptr, nullptr, nullptr));
  NULL_REFUSED(gpuferry_alloc(nullptr, target, nullptr, &buffer));
  NULL_REFUSED(gpuferry_alloc(space(), nullptr, nullptr, &buffer));
  NULL_REFUSED(gpuferry_alloc(space(), target, nullptr, nullptr));
  NULL_REFUSED(gpuferry_lend(nullptr, target, nullptr, &buffer));
  NULL_REFUSED(gpuferry_lend(space(), nullptr, nullptr, &buffer));
  NULL_REFUSED(gpuferry_lend(space(), target, nullptr, nullptr));
  NULL_REFUSED(gpuferry_publish(nullptr, "good", nullptr, nullptr));
  NULL_REFUSED(gpuferry_reclaim(nullptr, nullptr));
  NULL_REFUSED(gpuferry_import(nullptr, "good", place(), releasing, &buffer));
  NULL_REFUSED(gpuferry_import(space(), nullptr, place(), releasing, &buffer));
  NULL_REFUSED(gpuferry_import(space(), "good", place(), releasing, nullptr));
  NULL_REFUSED(gpuferry_buffer_array(nullptr, &array));
  NULL_REFUSED(gpuferry_describe(nullptr, "good", nullptr, &array, nullptr));
  NULL_REFUSED(gpuferry_describe(space(), nullptr, nullptr, &array, nullptr));
  NULL_REFUSED(gpuferry_describe_reduce(space(), GPUFERRY_SUM, nullptr, 1, nullptr, &array));
  NULL_REFUSED(gpuferry_describe_concat(space(), 0, with_null.data(), 2, nullptr, &array));
  NULL_REFUSED(gpuferry_read(nullptr, "good", target, releasing));
  NULL_REFUSED(gpuferry_read(space(), nullptr, target, releasing));
  NULL_REFUSED(gpuferry_read(space(), "good", nullptr, releasing));
  NULL_REFUSED(gpuferry_reduce(nullptr, GPUFERRY_SUM, keys, 1, target, releasing));
  NULL_REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, with_null.data(), 2, target, releasing));
  NULL_REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, keys, 1, nullptr, releasing));
  NULL_REFUSED(gpuferry_concat(nullptr, 0, keys, 1, target, releasing));
  NULL_REFUSED(gpuferry_concat(space(), 0, nullptr, 1, target, releasing));
  NULL_REFUSED(gpuferry_concat(space(), 0, keys, 1, nullptr, releasing));
  NULL_REFUSED(gpuferry_release(nullptr, "good"));
  NULL_REFUSED(gpuferry_release(space(), nullptr));
  NULL_REFUSED(gpuferry_copy(nullptr, target, nullptr));
  NULL_REFUSED(gpuferry_copy(target, nullptr, nullptr));
  NULL_REFUSED(gpuferry_clear(nullptr, nullptr, nullptr, nullptr));
  NULL_REFUSED(gpuferry_list(nullptr, nullptr, nullptr, &listing));
  NULL_REFUSED(gpuferry_list(space(), nullptr, nullptr, nullptr));
#undef NULL_REFUSED
  CHECK(buffer == nullptr);
  CHECK(listing == nullptr);

  gpuferry_close(nullptr);
  gpuferry_listing_close(nullptr);
  MUST(gpuferry_buffer_close(nullptr, nullptr));
  CHECK(gpuferry_listing_count(nullptr) == 0);
  CHECK(gpuferry_listing_entry(nullptr, 0) == nullptr);
  bystander.check_unharmed();
}

PROMISE(malformed_arrays_are_refused, "host sim") {
  const Bystander bystander;
  const auto check = [&](gpuferry_status status, const char *cause, void (*change)(gpuferry_array &)) {
    check_array_is_refused(bystander, changed(bystander.target.view(), change), status, cause);
  };
  constexpr gpuferry_status invalid = GPUFERRY_INVALID_ARGUMENT;
  check(invalid, "NULL", [](gpuferry_array &array) { array.data = nullptr; });
  check(invalid, "type", [](gpuferry_array &array) { array.type = 0; });
  check(invalid, "type", [](gpuferry_array &array) { array.type = GPUFERRY_COMPLEX_F64 + 1; });
  check(invalid, "order", [](gpuferry_array &array) { array.order = 2; });
  check(invalid, "device", [](gpuferry_array &array) { array.device = -2; });
  check(invalid, "ndim|dimensions", [](gpuferry_array &array) { array.ndim = -1; });
  check(invalid, "negative|-3", [](gpuferry_array &array) { array.shape[1] = -3; });
  check(invalid, "reserved", [](gpuferry_array &array) { array.reserved[2] = 1; });
  check(invalid, "overflow",
        [](gpuferry_array &array) { array.shape[0] = array.shape[1] = int64_t{1} << 32; });
  check(invalid, "overflow", [](gpuferry_array &array) { // only the bytes do, to exactly 0
    array.shape[0] = array.shape[1] = int64_t{1} << 31;
  });
  check(GPUFERRY_LIMIT, "32", [](gpuferry_array &array) { array.ndim = 33; });
  check(GPUFERRY_NO_GPU, "99|driver", [](gpuferry_array &array) { array.device = 99; });
  bystander.check_unharmed();
}

PROMISE(malformed_options_are_refused, "host") {
  const Bystander bystander;
  const auto check = [&](const gpuferry_options *options, const std::string &cause) {
    gpuferry_buffer *buffer = nullptr;
    REFUSED(gpuferry_export(space(), "good", bystander.target, options, nullptr), INVALID_ARGUMENT, cause);
    REFUSED(gpuferry_read(space(), "good", bystander.target, options), INVALID_ARGUMENT, cause);
    REFUSED(gpuferry_import(space(), "good", place(), options, &buffer), INVALID_ARGUMENT, cause);
    REFUSED(gpuferry_alloc(space(), bystander.target, options, &buffer), INVALID_ARGUMENT, cause);
  };
  const gpuferry_options zeroed{};
  check(&zeroed, "struct_size");
  check(releasing.flags(GPUFERRY_RELEASE | 1U << 30), "flag");
  check(releasing.routes(by_host | 16), "route");
  check(releasing.lifetime(GPUFERRY_LIFETIME_KEPT + 1), "lifetime");

  struct {
    gpuferry_options known;
    std::array<uint64_t, 2> later;
  } newer{Options().raw, {0, 1}};
  newer.known.struct_size = sizeof newer;
  check(&newer.known, "newer|unknown|know");
  newer.later = {};
  MUST(gpuferry_read(space(), "good", bystander.target, &newer.known));

  Options cut_short = releasing; // no version was ever this small
  cut_short.raw.struct_size = offsetof(gpuferry_options, routes);
  check(cut_short, "struct_size");
  bystander.check_unharmed();
}

PROMISE(mismatches_name_the_key_and_both_sides, "host sim") {
  const Bystander bystander;
  const auto check = [&](const Spec &other, const std::string &theirs, const std::string &ours) {
    INFO(other.text());
    const Array target(other, place());
    REFUSED(gpuferry_read(space(), "good", target, releasing), MISMATCH, "good", theirs, ours);
    REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, &bystander.good, 1, target, releasing), MISMATCH, theirs,
            ours);
    REFUSED(gpuferry_concat(space(), 0, &bystander.good, 1, target, releasing), MISMATCH, theirs, ours);
    REFUSED(gpuferry_copy(target, bystander.target, nullptr), MISMATCH, theirs, ours);

    put(other, {}, "odd one");
    const Words keys = {"good", "good", "odd one"};
    REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), 3, bystander.target, releasing), MISMATCH,
            "odd one", theirs, ours);
    REFUSED(gpuferry_describe_concat(space(), 0, Keys(keys), 3, releasing, nullptr), MISMATCH, "odd one",
            theirs, ours);
    SAME(get("odd one", {}, releasing), other);
  };
  check({GPUFERRY_F32, {37, 28}}, "37x28", "37x29");
  check({GPUFERRY_F32, {29, 37}}, "29x37", "37x29");
  check({GPUFERRY_F32, {37, 1, 29}}, "37x1x29", "37x29");
  check({GPUFERRY_I32, small.shape}, "int32", "single");
  check({GPUFERRY_COMPLEX_F64, small.shape}, "complex double", "single");
  check({GPUFERRY_F32, small.shape, 1, GPUFERRY_ROW_MAJOR}, "row-major", "column-major");
  bystander.check_unharmed();
}

PROMISE(bad_operations_are_refused, "host sim") {
  const Bystander bystander;
  const char *const *keys = &bystander.good;
  for (const int32_t op : {0, GPUFERRY_BY_BRANCH + 1})
    REFUSED(gpuferry_reduce(space(), op, keys, 1, bystander.target, releasing), INVALID_ARGUMENT, " op");
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, keys, 0, bystander.target, releasing), INVALID_ARGUMENT,
          "key");
  REFUSED(gpuferry_concat(space(), 0, keys, 0, bystander.target, releasing), INVALID_ARGUMENT, "key");
  REFUSED(gpuferry_concat(space(), -1, keys, 1, bystander.target, releasing), INVALID_ARGUMENT, "axis");
  REFUSED(gpuferry_describe_concat(space(), 32, Keys({"good", "good"}), 2, nullptr, nullptr), LIMIT, "32");

  const Spec complex{GPUFERRY_COMPLEX_F32, small.shape};
  const Words with_complex = {"good", put(complex)};
  const Array target(complex, place());
  for (const int32_t op : {GPUFERRY_MIN, GPUFERRY_MAX})
    REFUSED(gpuferry_reduce(space(), op, Keys(with_complex), 2, target, releasing), INVALID_ARGUMENT,
            "complex");
  release(with_complex[1]);

  const Array misaligned(small, place(), 2);
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, keys, 1, misaligned, releasing), BAD_POINTER, "align");
  REFUSED(gpuferry_concat(space(), 0, keys, 1, misaligned, releasing), BAD_POINTER, "align");

  const Words endless(2, put({GPUFERRY_U8, {0, INT64_MAX}}));
  REFUSED(gpuferry_describe_concat(space(), 1, Keys(endless), 2, nullptr, nullptr), INVALID_ARGUMENT,
          "overflow");
  release(endless[0]);
  bystander.check_unharmed();
}

PROMISE(bad_keys_are_refused, "host") {
  const Bystander bystander;
  const std::string released = put(small), &ticket = bystander.ticket;
  release(released);
  check_key_is_refused(bystander, released, GPUFERRY_GONE, "released");
  check_key_is_refused(bystander, "no such name", GPUFERRY_NOT_FOUND, "no such name");
  check_key_is_refused(bystander, Worker({{"GPUFERRY_SPACE", space_name() + "-other"}}).put(small),
                       GPUFERRY_NOT_FOUND, "space");
  check_key_is_refused(bystander, "", GPUFERRY_INVALID_ARGUMENT, "empty");
  check_key_is_refused(bystander, "\xff\xfe", GPUFERRY_INVALID_ARGUMENT, "UTF-8");
  check_key_is_refused(bystander, std::string(256, 'n'), GPUFERRY_LIMIT, "255");

  const size_t prefix = std::strlen("gpuferry:");
  Words garbled = {ticket + "0", ticket + ticket};
  for (size_t at = prefix; at < ticket.size(); ++at) {
    garbled.push_back(ticket.substr(0, at));
    garbled.push_back(std::string(ticket).replace(at, 1, ticket[at] == '2' ? "3" : "2"));
  }
  for (const std::string &key : garbled) {
    check_key_is_refused(bystander, key, GPUFERRY_INVALID_ARGUMENT, "ticket");
    REFUSED(gpuferry_release(space(), key.c_str()), INVALID_ARGUMENT, "ticket");
  }

  const auto export_as = [&](const std::string &name) {
    return gpuferry_export(space(), name.c_str(), bystander.target, nullptr, nullptr);
  };
  REFUSED(export_as(""), INVALID_ARGUMENT, "empty");
  REFUSED(export_as("\xc3("), INVALID_ARGUMENT, "UTF-8");
  REFUSED(export_as(ticket), INVALID_ARGUMENT, "gpuferry:");
  REFUSED(export_as(std::string(256, 'n')), LIMIT, "255");
  bystander.check_unharmed();
}

PROMISE(call_takes_a_hundred_thousand_keys_and_no_more, "host") {
  const Spec spec{GPUFERRY_U32, {3}};
  put(spec, {}, "one");
  const Words keys(100001, "one");
  const Array target(spec, place());
  REFUSED(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), keys.size(), target, releasing), LIMIT,
          "100000|100,000");
  REFUSED(gpuferry_concat(space(), 0, Keys(keys), SIZE_MAX, target, releasing), LIMIT, "100000|100,000");
  MUST(gpuferry_reduce(space(), GPUFERRY_SUM, Keys(keys), keys.size() - 1, target, releasing));
  SAME(target.values(), plain_fold(GPUFERRY_SUM, 0, std::vector<Values>(keys.size() - 1, spec)));
}

PROMISE(address_from_another_process_is_refused, "host sim gpu") {
  const Bystander bystander;
  Worker other;
  // Processes can be given equal addresses, so this takes one that the test's few allocations don't reach.
  void *foreign = other.call(+[] {
    const Buffer &buffer = held().emplace_back(Buffer::allocate({GPUFERRY_U8, {256 * MiB}}));
    return static_cast<void *>(static_cast<char *>(buffer.view().data) + 200 * MiB);
  });
  gpuferry_pointer_facts facts{};
  MUST(gpuferry_inspect_pointer(foreign, &facts));
  CHECK(facts.kind == GPUFERRY_MEMORY_UNKNOWN);

  for (const int32_t declared : {place(), GPUFERRY_HOST}) {
    INFO("declared on ", declared);
    const gpuferry_array array = small.at(foreign, declared);
    check_array_is_refused(bystander, array, GPUFERRY_BAD_POINTER, "process");
    REFUSED(gpuferry_export(space(), nullptr, &array, nullptr, nullptr), BAD_POINTER, "ticket");
  }
  // A process that has never touched CUDA has no driver to ask.
  Worker().call(
      +[](void *address) {
        const gpuferry_array array = small.at(address, GPUFERRY_HOST);
        REFUSED(gpuferry_export(space(), nullptr, &array, nullptr, nullptr), BAD_POINTER, "process");
      },
      foreign);
  bystander.check_unharmed();
}

PROMISE(address_that_is_not_what_it_is_declared_to_be_is_refused, "sim gpu") {
  simulate({{"GPUS", "2"}});
  const Bystander bystander;
  const Array in_host_memory(small, GPUFERRY_HOST),
      roomy({GPUFERRY_U8, {4 * MiB - 2 * Array::margin_bytes}}, 0);
  check_array_is_refused(bystander, small.at(in_host_memory.data(), 0), GPUFERRY_BAD_POINTER, "GPU");
  check_array_is_refused(bystander, small.at(roomy.data(), GPUFERRY_HOST), GPUFERRY_BAD_POINTER, "GPU");
  void *near_the_end = static_cast<char *>(roomy.base()) + roomy.allocated_bytes() - small.size_bytes() + 4;
  check_array_is_refused(bystander, small.at(near_the_end, 0), GPUFERRY_BAD_POINTER, "bytes|KiB");
  if (backend() == Backend::sim)
    check_array_is_refused(bystander, small.at(roomy.data(), 1), GPUFERRY_BAD_POINTER, "GPU 0");

  void *freed = Array({GPUFERRY_U8, {64 * MiB}}, 0).data();
  const gpuferry_array stale = small.at(freed, 0);
  REFUSED(gpuferry_export(space(), nullptr, &stale, nullptr, nullptr), BAD_POINTER, "GPU");
  bystander.check_unharmed();
}

PROMISE(array_too_large_for_the_machine_gives_out_of_memory, "host sim gpu") {
  const Bystander bystander;
  for (const int32_t device : {place(), GPUFERRY_HOST}) {
    const gpuferry_array huge = Spec{GPUFERRY_U8, {16 * KiB * GiB}}.at(nullptr, device);
    gpuferry_buffer *buffer = nullptr;
    REFUSED(gpuferry_alloc(space(), &huge, nullptr, &buffer), OUT_OF_MEMORY, "memory");
    CHECK(buffer == nullptr);
  }
  bystander.check_unharmed();
}

PROMISE(full_gpu_gives_out_of_memory_until_something_is_released, "sim") {
  simulate({{"MEMORY_MIB", "64"}});
  const Spec spec{GPUFERRY_U64, {24 * MiB / 8}};
  const Array source(spec, 0);
  gpuferry_ticket first{};
  MUST(gpuferry_export(space(), "state", source.filled(), resident(), &first));
  REFUSED(gpuferry_export(space(), "state", source, resident(), nullptr), OUT_OF_MEMORY, "memory", "GPU");
  CHECK(ticket_of("state") == first.text);
  SAME(get("state", on_host), spec);

  release("state");
  const Buffer larger = Buffer::allocate({GPUFERRY_U8, {32 * MiB}}); // fits only if the pool gives way
  CHECK(larger.view().data != nullptr);
}

PROMISE(naming_a_gpu_without_a_driver_gives_no_gpu, "host") {
  require_no_driver();
  const Bystander bystander;
  const gpuferry_array on_gpu = small.at(bystander.target.data(), 0);
  gpuferry_buffer *buffer = nullptr;
  gpuferry_device_facts facts{};
  check_array_is_refused(bystander, on_gpu, GPUFERRY_NO_GPU, "driver");
  REFUSED(gpuferry_alloc(space(), &on_gpu, nullptr, &buffer), NO_GPU, "driver");
  REFUSED(gpuferry_lend(space(), &on_gpu, nullptr, &buffer), NO_GPU, "driver");
  REFUSED(gpuferry_import(space(), "good", 0, releasing, &buffer), NO_GPU, "driver");
  REFUSED(gpuferry_inspect_device(0, &facts), NO_GPU, "driver");
  int32_t count = -1;
  MUST(gpuferry_device_count(&count));
  CHECK(count == 0);
  bystander.check_unharmed();
}

PROMISE(keeper_that_cannot_be_started_is_reported, "host") {
  set_environment("GPUFERRY_KEEPER", scratch("no such keeper"));
  gpuferry_space *opened = nullptr;
  CHECK(gpuferry_open(nullptr, &opened) != GPUFERRY_OK);
  CHECK(mentions(gpuferry_last_error(), "no such keeper"));
  CHECK(opened == nullptr);
}

PROMISE(statuses_have_names, "host") {
  const Words names = {
      "OK",          "INVALID_ARGUMENT", "BAD_POINTER",    "NOT_FOUND", "GONE",     "EXISTS",
      "TIMEOUT",     "MISMATCH",         "OUT_OF_MEMORY",  "NO_GPU",    "NO_ROUTE", "PEER_LOST",
      "KEEPER_LOST", "DEVICE_RESET",     "FORKED",         "LIMIT",     "DENIED",   "VERSION_MISMATCH",
      "CUDA_ERROR",  "SYSTEM_ERROR",     "INTERNAL_ERROR", "NO_NCCL",   "CLOSED",   "UNKNOWN"};
  for (size_t status = 0; status < names.size(); ++status)
    CHECK(gpuferry_status_name(static_cast<gpuferry_status>(status)) == names[status]);
  CHECK(gpuferry_status_name(-1) == names.back());
  CHECK(gpuferry_last_error() == std::string());
  CHECK(occurrences(gpuferry_version(), ".") == 2);
}
