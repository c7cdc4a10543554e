#include "cli/bench/address.h"

#include <netinet/in.h>

#include <array>

#include "absl/strings/match.h"
#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"
#include "base/descriptor.h"
#include "base/status_macros.h"
#include "cli/text.h"

namespace kvhaul::cli {

Result<Address> Address::Parse(std::string_view text) {
  const size_t colon = text.rfind(':');
  std::string_view host = text.substr(0, colon);
  const bool host_ok = absl::ConsumePrefix(&host, "[") ? absl::ConsumeSuffix(&host, "]")
                                                       : !absl::StrContains(host, ':');
  int port = 0;
  if (colon == std::string_view::npos || !host_ok || host.empty() ||
      !absl::SimpleAtoi(text.substr(colon + 1), &port) || port < 0 || port > 65535) {
    return Invalid(Quoted(text), " is not HOST:PORT or [IPV6]:PORT");
  }
  return Address{std::string(host), port};
}

std::string Address::ToString() const {
  return absl::StrContains(host, ':') ? absl::StrCat("[", host, "]:", port)
                                      : absl::StrCat(host, ":", port);
}

Result<Address::Resolved> Address::Resolve() const {
  const addrinfo hints = {.ai_socktype = SOCK_STREAM};
  addrinfo* list = nullptr;
  const int error = getaddrinfo(host.c_str(), absl::StrCat(port).c_str(), &hints, &list);
  if (error != 0) return Invalid("cannot resolve ", Quoted(host), ": ", gai_strerror(error));
  return Resolved(list, &freeaddrinfo);
}

Result<Address> Address::ListenerToReach() const {
  KVHAUL_ASSIGN_OR_RETURN(const Resolved resolved, Resolve());
  if (resolved->ai_family == AF_INET6) {
    const in6_addr& ip = reinterpret_cast<const sockaddr_in6*>(resolved->ai_addr)->sin6_addr;
    return Address{IN6_IS_ADDR_LOOPBACK(&ip) ? "::1" : "::"};
  }
  const uint32_t ip =
      ntohl(reinterpret_cast<const sockaddr_in*>(resolved->ai_addr)->sin_addr.s_addr);
  return Address{ip >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET ? "127.0.0.1" : "0.0.0.0"};
}

Result<Address> Address::LocalEnd() const {
  KVHAUL_ASSIGN_OR_RETURN(const Resolved resolved, Resolve());
  // Connecting a datagram socket only looks the route up.
  const Descriptor probe(socket(resolved->ai_family, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  sockaddr_storage storage = {};
  auto* const local = reinterpret_cast<sockaddr*>(&storage);
  socklen_t length = sizeof(storage);
  std::array<char, NI_MAXHOST> name = {};
  if (!probe.valid() || connect(probe.get(), resolved->ai_addr, resolved->ai_addrlen) != 0 ||
      getsockname(probe.get(), local, &length) != 0 ||
      getnameinfo(local, length, name.data(), name.size(), nullptr, 0, NI_NUMERICHOST) != 0) {
    return SystemError(Code::kUnavailable, "cannot reach " + ToString());
  }
  return Address{name.data()};
}

}  // namespace kvhaul::cli
