#ifndef KVHAUL_CLI_BENCH_SOCKET_H_
#define KVHAUL_CLI_BENCH_SOCKET_H_

#include <sys/socket.h>
#include <unistd.h>

#include <cerrno>
#include <span>
#include <utility>

namespace kvhaul::cli {

// Owns a connected or listening socket. After a false result, errno has the cause.
class Socket {
 public:
  explicit Socket(int fd) : fd_(fd) {}
  Socket(Socket&& other) noexcept : fd_(std::exchange(other.fd_, -1)) {}
  ~Socket() {
    if (fd_ >= 0) close(fd_);
  }

  int fd() const { return fd_; }

  bool SendAll(std::span<const char> bytes) const {
    while (!bytes.empty()) {
      const ssize_t sent = send(fd_, bytes.data(), bytes.size(), MSG_NOSIGNAL);
      if (sent < 0) return false;
      bytes = bytes.subspan(sent);
    }
    return true;
  }

  bool ReceiveAll(std::span<char> bytes) const {
    while (!bytes.empty()) {
      const ssize_t received = recv(fd_, bytes.data(), bytes.size(), 0);
      if (received == 0) errno = ECONNRESET;
      if (received <= 0) return false;
      bytes = bytes.subspan(received);
    }
    return true;
  }

 private:
  int fd_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_SOCKET_H_
