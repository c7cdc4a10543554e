// What a test and its prefill processes say to each other. Both ends are one program, so each
// message is a plain struct in one datagram.

#ifndef KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_
#define KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "kvhaul/kvhaul.h"
#include "tests/support/cache.h"
#include "tests/support/contents.h"

namespace kvhaul::test {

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

// A pool of TinyHybrid.
struct Shape {
  int tp = 1;
  int page_size = 16;
  Text format{"layer-first"};
  int64_t tokens = 1024;
  int requests = 8;

  Layout OfRank(int rank) const {
    return *Layout::ForModel(TinyHybrid(), {.tp = tp,
                                            .rank = rank,
                                            .page_size = page_size,
                                            .pages = tokens / page_size + requests,
                                            .state_slots = requests,
                                            .format = format.str()});
  }
};

struct StartAgent {
  Text instance;
  int rank = 0;
  int ranks = 1;
  Text leader;
  Text listen;
  Path path = Path::kAuto;
  int threads = 1;
  Text ucx_tls;  // UCX's default if empty.

  // Leaves UCX_TLS set.
  Result<Agent> Run() const {
    ucx_tls.str().empty() ? unsetenv("UCX_TLS") : setenv("UCX_TLS", ucx_tls.str().c_str(), 1);
    return Agent::Create({.instance = instance.str(),
                          .rank = rank,
                          .ranks = ranks,
                          .leader = leader.str(),
                          .listen = listen.str(),
                          .path = path,
                          .threads = threads,
                          // Beyond any test's patience: nothing here may wait for the heartbeat.
                          .silence_limit = std::chrono::minutes(2)});
  }
};
struct StopAgent {};
struct Register {
  Shape shape;
  int rank = 0;
  Backing backing = Backing::kHost;
};
struct Unregister {};
// Computes a request. Store then puts all that were computed into the pool.
struct Compute {
  Request request;
};
struct Store {};
// As Store, but on a stream that is stuck until ReleaseStream.
struct StoreOnHeldStream {};
struct ReleaseStream {};
struct Offer {
  Request request;
  bool late_attachment = false;
  bool after_held_stream = false;
};
struct Attach {
  Request request;
};
// These two answer with the send's result.
struct AwaitEnd {
  Request request;
};
struct CancelAndOverwrite {
  Request request;
};

using Command =
    std::variant<StopAgent, StartAgent, Register, Unregister, Compute, Store, StoreOnHeldStream,
                 ReleaseStream, Offer, Attach, AwaitEnd, CancelAndOverwrite>;

struct Answer {
  Code code = Code::kOk;
  Text message;
  Text address;  // Of the agent.
};

template <typename Message>
  requires std::is_trivially_copyable_v<Message>
bool WriteMessage(int socket, const Message& message) {
  return TEMP_FAILURE_RETRY(send(socket, &message, sizeof(message), MSG_NOSIGNAL)) > 0;
}

template <typename Message>
  requires std::is_trivially_copyable_v<Message>
bool ReadMessage(int socket, Message& message) {
  return TEMP_FAILURE_RETRY(recv(socket, &message, sizeof(message), 0)) > 0;
}

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_
