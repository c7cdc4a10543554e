#ifndef KVHAUL_TESTS_CONFORMANCE_PROCESS_H_
#define KVHAUL_TESTS_CONFORMANCE_PROCESS_H_

#include <sys/socket.h>
#include <sys/types.h>

#include <array>
#include <cerrno>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "base/descriptor.h"

namespace kvhaul::test {

// Both ends of a socket are one program, so a message is a plain struct in one datagram.
template <typename T>
concept Plain = std::is_trivially_copyable_v<T>;

bool WriteMessage(int socket, const Plain auto& message) {
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof(message), MSG_NOSIGNAL)) > 0;
}

bool ReadMessage(int socket, Plain auto& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof(message), 0)) > 0;
}

// A string with no pointer in it.
class Text {
 public:
  Text(std::string_view text = {}) {  // NOLINT(google-explicit-constructor)
    text.copy(characters_.data(), characters_.size() - 1);
  }
  std::string str() const { return characters_.data(); }

 private:
  std::array<char, 512> characters_ = {};
};

// This program once more, with a socket for its standard input. The destructor kills it.
class Process {
 public:
  // Call it first in main. True if this process was started by the constructor.
  static bool Init(int argc, char** argv);

  // A launcher is a command that execs its further arguments.
  explicit Process(std::vector<std::string> launcher = {});
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() { Kill(); }

  int socket() const { return socket_.get(); }  // A read gives up if the process hangs.
  bool alive() const { return pid_ != 0; }

  // Freeze and Kill return once the signal has had its effect.
  void Freeze() const;
  void Thaw() const;
  // Returns the signal that ended it, which is another if it had crashed, or 0 if it had exited.
  int Kill();

 private:
  pid_t pid_ = 0;
  Descriptor socket_;
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_PROCESS_H_
