#include "transport/ucx/address.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <netinet/in.h>

#include <array>
#include <cerrno>
#include <cstring>
#include <memory>

#include "absl/strings/escaping.h"
#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/strip.h"
#include "base/descriptor.h"

namespace kvhaul::transport {
namespace {

Address Copy(const sockaddr& address) {
  sockaddr_storage storage = {};
  std::memcpy(&storage, &address,
              address.sa_family == AF_INET6 ? sizeof(sockaddr_in6) : sizeof(sockaddr_in));
  return Address(storage);
}

}  // namespace

absl::StatusOr<HostPort> HostPort::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool bracketed = absl::ConsumePrefix(&host, "[") && absl::ConsumeSuffix(&host, "]");
  int port = 0;
  if (colon == std::string_view::npos || !absl::SimpleAtoi(text.substr(colon + 1), &port) ||
      port < 0 || port > UINT16_MAX || host.empty() ||
      (!bracketed && absl::StrContains(host, ':')) || absl::CEscape(host) != host) {
    return absl::InvalidArgumentError(absl::StrCat(
        "\"", absl::CEscape(text), "\" is not an address of the form host:port or [ipv6]:port"));
  }
  return HostPort{std::string(host), port};
}

std::string HostPort::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

absl::StatusOr<Address> Address::LookUp(const HostPort& name, int flags) {
  const addrinfo hints = {.ai_flags = flags, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  if (const int error = getaddrinfo(name.host.c_str(), nullptr, &hints, &first); error != 0) {
    return absl::UnavailableError(
        absl::StrCat("cannot resolve ", name.host, ": ", gai_strerror(error)));
  }
  const std::unique_ptr<addrinfo, decltype(&freeaddrinfo)> owner(first, freeaddrinfo);
  const addrinfo* chosen = first;
  while (chosen->ai_family != AF_INET && chosen->ai_next != nullptr) chosen = chosen->ai_next;
  return Copy(*(chosen->ai_family == AF_INET ? chosen : first)->ai_addr).WithPort(name.port);
}

absl::StatusOr<Address> Address::Resolve(const HostPort& name) { return LookUp(name, 0); }

std::optional<Address> Address::OfNumber(const HostPort& name) {
  const absl::StatusOr<Address> address = LookUp(name, AI_NUMERICHOST);
  return address.ok() ? std::optional(*address) : std::nullopt;
}

socklen_t Address::length() const { return is_ipv6() ? sizeof(sockaddr_in6) : sizeof(sockaddr_in); }

bool Address::is_loopback() const {
  const std::string host = name().host;
  return host == "::1" || host.starts_with("127.");
}

bool Address::is_wildcard() const {
  const std::string host = name().host;
  return host == "::" || host == "0.0.0.0";
}

// The port lies at the same offset in both families.
HostPort Address::name() const {
  std::array<char, NI_MAXHOST> host = {};
  getnameinfo(get(), length(), host.data(), host.size(), nullptr, 0, NI_NUMERICHOST);
  return {host.data(), ntohs(reinterpret_cast<const sockaddr_in&>(storage_).sin_port)};
}

Address Address::WithPort(int port) const {
  sockaddr_storage storage = storage_;
  const uint16_t in_network_order = htons(port);
  std::memcpy(reinterpret_cast<char*>(&storage) + offsetof(sockaddr_in, sin_port),
              &in_network_order, sizeof(in_network_order));
  return Address(storage);
}

absl::StatusOr<Address> Address::LocalEnd() const {
  // Connecting a datagram socket only consults the routing table.
  const Descriptor probe(socket(storage_.ss_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage local = {};
  socklen_t size = sizeof(local);
  if (probe.get() < 0 || connect(probe.get(), get(), length()) != 0 ||
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&local), &size) != 0) {
    return absl::UnavailableError(
        absl::StrCat("no route to ", name().host, ": ", std::generic_category().message(errno)));
  }
  return Address(local).WithPort(0);
}

absl::StatusOr<std::string> Address::Interface() const {
  if (is_loopback()) return "lo";
  ifaddrs* first = nullptr;
  if (getifaddrs(&first) != 0) return absl::ErrnoToStatus(errno, "cannot list network interfaces");
  const std::unique_ptr<ifaddrs, decltype(&freeifaddrs)> owner(first, freeifaddrs);
  for (const ifaddrs* entry = first; entry != nullptr; entry = entry->ifa_next) {
    if (entry->ifa_addr != nullptr && entry->ifa_addr->sa_family == storage_.ss_family &&
        Copy(*entry->ifa_addr).name().host == name().host) {
      return entry->ifa_name;
    }
  }
  return absl::InvalidArgumentError(
      absl::StrCat(name().host, " is not an address of this machine"));
}

}  // namespace kvhaul::transport
