// What a test and its children say to each other.

#ifndef KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_
#define KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_

#include <chrono>
#include <cstdlib>
#include <variant>

#include "kvhaul/kvhaul.h"
#include "tests/conformance/process.h"
#include "tests/support/cache.h"
#include "tests/support/contents.h"
#include "tests/support/usage.h"

namespace kvhaul::test {

// Beyond any test's patience, so that a test that passes has not waited for it.
inline constexpr std::chrono::milliseconds kForEver = std::chrono::minutes(5);

struct Shape {
  bool odd_rows = false;  // In place of TinyHybrid.
  int tp = 1;
  int page_size = 16;
  Text format{"layer-first"};
  int64_t tokens = 1024;
  int requests = 8;

  Layout OfRank(int rank) const {
    return *Layout::ForModel(odd_rows ? OddRows() : TinyHybrid(),
                             {.tp = tp,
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
  Text advertise;
  Text token;
  Checksums checksums = Checksums::kStaged;
  std::chrono::milliseconds silence_limit = kForEver;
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
                          .advertise = advertise.str(),
                          .token = token.str(),
                          .path = path,
                          .checksums = checksums,
                          .threads = threads,
                          .silence_limit = silence_limit});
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
struct Fill {
  char byte = 0;
};
// Fails unless the pool holds what was computed, and nothing else.
struct Check {};

struct Offer {
  Request request;
  bool late_attachment = false;
  bool after_held_stream = false;
  std::chrono::milliseconds timeout = kForEver;
};
// The request of a new HugePool, under this key.
struct OfferFromHugePool {
  Request request;
  Backing backing = Backing::kHost;
};
// A streamed send, and a pass over all of it.
struct OfferByLayer {
  Request request;
};
struct Publish {
  int layer = 0;
};
struct Attach {
  Request request;
};
struct Reject {
  Request request;
  Text reason;
};

struct Connect {
  Text address;
};
struct Take {
  Request request;
};
struct AwaitFirstRow {
  Request request;
};
// Until the pool holds what was computed.
struct AwaitContents {};

// These three answer with the transfer's result.
struct AwaitEnd {
  Request request;
};
struct Cancel {
  Request request;
};
struct CancelAndOverwrite {
  Request request;
};

// Each flips one bit.
struct DamageFirstRow {
  Request request;
};
struct DamageNextChunk {};

struct MeasureUsage {};

using Command =
    std::variant<StopAgent, StartAgent, Register, Unregister, Compute, Store, StoreOnHeldStream,
                 ReleaseStream, Fill, Check, Offer, OfferFromHugePool, OfferByLayer, Publish,
                 Attach, Reject, Connect, Take, AwaitFirstRow, AwaitContents, Cancel, AwaitEnd,
                 CancelAndOverwrite, DamageFirstRow, DamageNextChunk, MeasureUsage>;

struct Answer {
  Code code = Code::kOk;
  Text message;
  Text address;  // Of the agent.
  Usage usage;   // As last measured.
};

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_COMMANDS_H_
