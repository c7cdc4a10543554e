#ifndef KVHAUL_CLI_BENCH_ADDRESS_H_
#define KVHAUL_CLI_BENCH_ADDRESS_H_

#include <netdb.h>

#include <memory>
#include <string>
#include <string_view>

#include "kvhaul/status.h"

namespace kvhaul::cli {

struct Address {
  using Resolved = std::unique_ptr<addrinfo, void (*)(addrinfo*)>;

  // Reads "host:port" or "[ipv6]:port".
  static Result<Address> Parse(std::string_view text);

  std::string ToString() const;
  Address WithPort(int other) const { return {host, other}; }
  Result<Resolved> Resolve() const;
  // Where to listen in order to talk to this address: loopback if that will do, else everywhere.
  Result<Address> ListenerToReach() const;
  // This machine's address on the way to this one.
  Result<Address> LocalEnd() const;

  std::string host = "127.0.0.1";
  int port = 0;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_ADDRESS_H_
