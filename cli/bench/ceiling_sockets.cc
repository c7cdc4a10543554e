// The client opens kStreams connections. On each, a byte n asks for 1/n of kTrialBytes.

#include <netinet/in.h>
#include <netinet/tcp.h>

#include <future>
#include <thread>
#include <utility>
#include <vector>

#include "absl/time/time.h"
#include "cli/bench/ceiling.h"
#include "cli/bench/socket.h"
#include "cli/bench/trials.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr char kStreams = 4;

Status Failure(std::string_view action) { return SystemError(Code::kUnavailable, action); }

// Accepted sockets inherit these options, and the time limits cover accept and connect too.
Socket OpenSocket(const addrinfo& address, std::chrono::milliseconds timeout) {
  Socket opened(socket(address.ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0));
  const timeval limit = absl::ToTimeval(absl::FromChrono(timeout));
  const int on = 1;
  setsockopt(opened.fd(), SOL_SOCKET, SO_RCVTIMEO, &limit, sizeof limit);
  setsockopt(opened.fd(), SOL_SOCKET, SO_SNDTIMEO, &limit, sizeof limit);
  setsockopt(opened.fd(), IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
  return opened;
}

std::span<char> PartOf(std::vector<char>& buffer, int part, int parts) {
  const size_t size = buffer.size() / parts;
  return std::span(buffer).subspan(part % parts * size, size);
}

class SocketServer : public CeilingServer {
 public:
  SocketServer(Socket listener, int port) : listener_(std::move(listener)), port_(port) {
    for (int stream = 0; stream < kStreams; ++stream) {
      threads_.emplace_back([this, stream] { Serve(stream); });
    }
  }
  ~SocketServer() override { shutdown(listener_.fd(), SHUT_RDWR); }  // Wakes accept.

  int port() const override { return port_; }

 private:
  void Serve(int stream) {
    const Socket client(accept4(listener_.fd(), nullptr, nullptr, SOCK_CLOEXEC));
    char parts = 0;
    while (client.ReceiveAll({&parts, 1}) && parts > 0) {
      if (!client.SendAll(PartOf(buffer_, stream, parts))) return;
    }
  }

  Socket listener_;
  int port_;
  std::vector<char> buffer_ = std::vector<char>(kTrialBytes, 1);
  std::vector<std::jthread> threads_;
};

Status Fetch(std::span<const Socket> sockets, std::vector<char>& buffer) {
  const char parts = static_cast<char>(sockets.size());
  std::vector<std::future<Status>> streams;
  streams.reserve(parts);
  for (int part = 0; part < parts; ++part) {
    streams.push_back(std::async(std::launch::async, [&, part] {
      const Socket& socket = sockets[part];
      const bool ok = socket.SendAll({&parts, 1}) && socket.ReceiveAll(PartOf(buffer, part, parts));
      return ok ? Status() : Failure("reading a plain socket");
    }));
  }
  for (std::future<Status>& stream : streams) KVHAUL_RETURN_IF_ERROR(stream.get());
  return {};
}

}  // namespace

Result<std::unique_ptr<CeilingServer>> ServeSockets(const Address& host,
                                                    std::chrono::milliseconds timeout) {
  KVHAUL_ASSIGN_OR_RETURN(const Address::Resolved address, host.WithPort(0).Resolve());
  Socket listener = OpenSocket(*address, timeout);
  sockaddr_in6 bound = {};  // The port lies at the same offset in a sockaddr_in.
  socklen_t size = sizeof bound;
  if (listener.fd() < 0 || bind(listener.fd(), address->ai_addr, address->ai_addrlen) != 0 ||
      listen(listener.fd(), kStreams) != 0 ||
      getsockname(listener.fd(), reinterpret_cast<sockaddr*>(&bound), &size) != 0) {
    return Failure("listening on a plain socket");
  }
  return {std::make_unique<SocketServer>(std::move(listener), ntohs(bound.sin6_port))};
}

Result<Ceiling> MeasureSockets(const Address& server, std::chrono::milliseconds timeout) {
  KVHAUL_ASSIGN_OR_RETURN(const Address::Resolved address, server.Resolve());
  std::vector<Socket> sockets;
  for (int stream = 0; stream < kStreams; ++stream) {
    sockets.push_back(OpenSocket(*address, timeout));
    if (connect(sockets.back().fd(), address->ai_addr, address->ai_addrlen) != 0) {
      return Failure("connecting a plain socket to " + server.ToString());
    }
  }
  std::vector<char> buffer(kTrialBytes, 2);
  const auto measure = [&](size_t streams) {
    return BestGbPerS(kTrialBytes, [&] { return Fetch({sockets.data(), streams}, buffer); });
  };
  // In this order no connection idles into its time limit before its turn.
  KVHAUL_ASSIGN_OR_RETURN(const double four, measure(kStreams));
  KVHAUL_ASSIGN_OR_RETURN(const double one, measure(1));
  return four > one ? Ceiling{four, "four plain sockets"} : Ceiling{one, "one plain socket"};
}

}  // namespace kvhaul::cli
