// What the parts of the benchmark share: settings, the clock, and results as lines of JSON on stdout.
#pragma once

#include <chrono>
#include <cstdint>
#include <cstdio>
#include <string>
#include <vector>

namespace bench {

constexpr size_t kib = 1024, mib = 1024 * kib, gib = 1024 * mib;
constexpr int64_t patience_ms = 30'000; // the deadline of every wait

struct Settings {
  std::string space;
  bool rehearsal = false; // small sizes, and the benchmark's own kernels run on the host
  std::string kernels{};  // the PTX file, unless it lies beside the program
};

// Each part returns whether all its measurements succeeded.
bool time_loop(const Settings &settings);
bool time_rounds(const Settings &settings);
bool mark_rounds(const Settings &settings);
bool time_fused(const Settings &settings);
bool time_accumulate(const Settings &settings);
bool time_first_call(const Settings &settings);
bool time_staged(const Settings &settings);
bool time_scatter(const Settings &settings);
bool time_window(const Settings &settings);
bool time_host_sum(const Settings &settings);
bool time_cluster(const Settings &settings);
bool time_trees(const Settings &settings);
bool time_queue(const Settings &settings);
bool time_scale(const Settings &settings);
bool time_groups_loop(const Settings &settings);
bool time_groups_staged(const Settings &settings);
bool time_groups_host(const Settings &settings);

// On Linux this clock is the same in every process.
inline double now_us() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  return std::chrono::duration<double, std::micro>(now).count();
}

template <class Work> double time_us(Work &&work) {
  const double start_us = now_us();
  work();
  return now_us() - start_us;
}

using Samples = std::vector<double>;

// One result. Statistics are left to bench/run, which treats every row alike.
class Record {
public:
  explicit Record(const std::string &name) : line_("{\"name\":" + quoted(name)) {}

  Record &text(const char *key, const std::string &value) { return add(key, quoted(value)); }
  Record &integer(const char *key, size_t value) { return add(key, std::to_string(value)); }
  Record &samples(const char *key, const Samples &values) {
    std::string list;
    for (const double value : values)
      list += (list.empty() ? "" : ",") + std::to_string(value);
    return add(key, "[" + list + "]");
  }

  void print() const {
    std::printf("%s}\n", line_.c_str());
    std::fflush(stdout);
  }

private:
  static std::string quoted(const std::string &value) {
    std::string result = "\"";
    for (const char c : value) {
      if (c == '"' || c == '\\')
        result += '\\';
      result += static_cast<unsigned char>(c) < ' ' ? ' ' : c;
    }
    return result + '"';
  }

  Record &add(const char *key, const std::string &json) {
    line_ += "," + quoted(key) + ":" + json;
    return *this;
  }

  std::string line_;
};

// Runs one measurement. A failure is reported, and doesn't stop the next.
template <class Work> bool attempt(const std::string &what, Work &&work) {
  try {
    work();
    return true;
  } catch (const std::exception &error) {
    std::fprintf(stderr, "%s: %s\n", what.c_str(), error.what());
    return false;
  }
}

} // namespace bench
