#ifndef KVHAUL_TRANSPORT_UCX_ADDRESS_H_
#define KVHAUL_TRANSPORT_UCX_ADDRESS_H_

#include <sys/socket.h>

#include <optional>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

namespace kvhaul::transport {

// "host:port" or "[ipv6]:port", not yet looked up.
struct HostPort {
  static absl::StatusOr<HostPort> Parse(std::string_view text);
  std::string ToString() const;

  std::string host;
  int port = 0;
};

// An IP address and port.
class Address {
 public:
  // May wait for a name server. IPv4 is preferred.
  static absl::StatusOr<Address> Resolve(const HostPort& name);
  // Never waits: nothing unless the host is a number.
  static std::optional<Address> OfNumber(const HostPort& name);
  explicit Address(const sockaddr_storage& storage) : storage_(storage) {}

  const sockaddr* get() const { return reinterpret_cast<const sockaddr*>(&storage_); }
  socklen_t length() const;
  bool is_ipv6() const { return storage_.ss_family == AF_INET6; }
  bool is_loopback() const;
  bool is_wildcard() const;
  HostPort name() const;
  Address WithPort(int port) const;

  // The address of ours that reaches this one, with port 0. Sends nothing.
  absl::StatusOr<Address> LocalEnd() const;
  // The network interface that has this address.
  absl::StatusOr<std::string> Interface() const;

 private:
  static absl::StatusOr<Address> LookUp(const HostPort& name, int flags);

  sockaddr_storage storage_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_ADDRESS_H_
