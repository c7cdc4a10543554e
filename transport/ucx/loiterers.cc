#include "transport/ucx/loiterers.h"

#include <fcntl.h>
#include <linux/tcp.h>
#include <netinet/in.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "absl/log/log.h"
#include "absl/strings/numbers.h"
#include "base/descriptor.h"

namespace kvhaul::transport {
namespace {

std::optional<HostPort> NameOf(int socket, decltype(&getsockname) query) {
  sockaddr_storage storage = {};
  socklen_t size = sizeof(storage);
  if (query(socket, reinterpret_cast<sockaddr*>(&storage), &size) != 0) return std::nullopt;
  if (storage.ss_family != AF_INET && storage.ss_family != AF_INET6) return std::nullopt;
  return Address(storage).name();
}

// A real request is answered at once. Until then, the time of the last send is that of the accept.
bool IsUnanswered(int socket, std::chrono::milliseconds patience) {
  tcp_info about = {};
  socklen_t size = sizeof(about);
  return getsockopt(socket, IPPROTO_TCP, TCP_INFO, &about, &size) == 0 && about.tcpi_segs_in > 0 &&
         about.tcpi_data_segs_out == 0 && about.tcpi_last_data_sent >= patience.count();
}

bool Loiters(int socket, std::span<const Address> listeners, std::chrono::milliseconds patience) {
  if (!IsUnanswered(socket, patience)) return false;
  const std::optional<HostPort> local = NameOf(socket, getsockname);
  return local && std::ranges::any_of(listeners, [&](const Address& listener) {
           const HostPort name = listener.name();
           return name.port == local->port && (listener.is_wildcard() || name.host == local->host);
         });
}

}  // namespace

void DismissLoiterers(std::span<const Address> listeners, std::chrono::milliseconds patience) {
  int count = 0;
  HostPort last;
  std::error_code error;
  for (std::filesystem::directory_iterator entry("/proc/self/fd", error), end; entry != end;
       entry.increment(error)) {
    int number = 0;
    if (!absl::SimpleAtoi(entry->path().filename().native(), &number)) continue;
    if (!Loiters(number, listeners, patience)) continue;
    // The number may pass to another file at any time, but a copy cannot.
    const Descriptor socket(fcntl(number, F_DUPFD_CLOEXEC, 0));
    const std::optional<HostPort> caller = NameOf(socket.get(), getpeername);
    if (!caller || !Loiters(socket.get(), listeners, patience)) continue;
    shutdown(socket.get(), SHUT_RDWR);  // UCX sees the end, and closes its own.
    ++count;
    last = *caller;
  }
  LOG_IF(WARNING, count > 0) << "kvhaul closed " << count << " connections that did not speak its "
                             << "protocol, the last from " << last.ToString();
}

}  // namespace kvhaul::transport
