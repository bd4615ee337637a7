// Host memory that processes share through bare driver calls, for the floors.
#pragma once

#include "driver.hpp"

namespace bench {

// Shared host memory, pinned in this process.
class Pin {
public:
  Pin(char *host, size_t size_bytes) : host_(host) {
    cu::driver().cuMemHostRegister(host, size_bytes, cu::host_device_map);
    cu::driver().cuMemHostGetDevicePointer(&address_, host, 0);
  }
  ~Pin() { cu::driver().cuMemHostUnregister.status(host_); }
  Pin(const Pin &) = delete;
  Pin &operator=(const Pin &) = delete;

  char *host() const { return host_; }
  cu::Address address() const { return address_; }

private:
  char *host_;
  cu::Address address_ = 0;
};

} // namespace bench
