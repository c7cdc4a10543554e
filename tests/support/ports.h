#ifndef KVHAUL_TESTS_SUPPORT_PORTS_H_
#define KVHAUL_TESTS_SUPPORT_PORTS_H_

#include <arpa/inet.h>
#include <sys/socket.h>

#include <cerrno>
#include <cstdlib>
#include <random>
#include <string>

#include "base/descriptor.h"

namespace kvhaul::test {

// The address of a local RDMA device, if the tests may use one.
inline const char* RdmaHost() { return std::getenv("KVHAUL_RDMA_HOST"); }
inline constexpr char kNoRdmaHost[] = "KVHAUL_RDMA_HOST names no local RDMA address";

// An address at which nothing listens. Its port lies below those that the system hands out by
// itself, so it stays free for a listener that comes late, or comes back.
inline std::string FreeAddress(const std::string& host = "127.0.0.1") {
  std::random_device random;
  while (true) {
    const int port = std::uniform_int_distribution(10000, 32000)(random);
    const sockaddr_in address = {AF_INET, htons(port), {inet_addr(host.c_str())}};
    const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
    if (!probe.valid() ||
        bind(probe.get(), reinterpret_cast<const sockaddr*>(&address), sizeof(address)) == 0 ||
        errno != EADDRINUSE) {
      return host + ":" + std::to_string(port);
    }
  }
}

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_PORTS_H_
