// Waiting for transfers, and matching their results.

#ifndef KVHAUL_TESTS_SUPPORT_OUTCOMES_H_
#define KVHAUL_TESTS_SUPPORT_OUTCOMES_H_

#include <chrono>
#include <ostream>
#include <string>
#include <thread>

#include "gmock/gmock.h"
#include "kvhaul/kvhaul.h"

namespace kvhaul {

inline void PrintTo(const Status& status, std::ostream* out) { *out << status.ToString(); }
inline void PrintTo(Path path, std::ostream* out) { *out << NameOf(path); }
inline void PrintTo(const PathStats& stats, std::ostream* out) {
  *out << stats.bytes << " bytes from rank " << stats.source_rank << ", " << NameOf(stats.path)
       << " over " << stats.wire << (stats.fell_back ? ", fell back: " : ": ") << stats.reason;
}

namespace test {

#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
inline constexpr bool kSanitized = true;
#else
inline constexpr bool kSanitized = false;
#endif

// Only a hang takes this long.
inline constexpr std::chrono::seconds kPatience(30);
// How long a test watches for something that must not happen.
inline constexpr std::chrono::milliseconds kGlance(100);

inline Status End(const Transfer& transfer) {
  return transfer.WaitFor(kPatience).value_or(Status(Code::kInternal, transfer.key() + " hangs"));
}

// For the limits that kvhaul promises.
inline Status EndWithin(std::chrono::milliseconds limit, const Transfer& transfer) {
  return transfer.WaitFor(limit).value_or(Status(Code::kInternal, transfer.key() + " is late"));
}

inline bool KeepsRunning(const Transfer& transfer) { return !transfer.WaitFor(kGlance); }

bool Eventually(auto condition) {
  const auto deadline = std::chrono::steady_clock::now() + kPatience;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    std::this_thread::sleep_for(std::chrono::microseconds(20));
  }
  return true;
}

MATCHER(IsOk, "is OK") { return arg.ok(); }

// For a test that has used a pool while a receive waits for another process. That the bytes come
// later follows from the test's messages, but ThreadSanitizer sees only calls to the agent.
inline void ShowOrderToSanitizer(const Peer& peer) { EXPECT_THAT(peer.Wait(), IsOk()); }

// The message must contain every phrase.
template <typename... Phrases>
testing::Matcher<Status> Is(Code code, const Phrases&... phrases) {
  return testing::AllOf(
      testing::Property("code", &Status::code, code),
      testing::Property("message", &Status::message, testing::HasSubstr(phrases))...);
}

inline testing::Matcher<PathStats> Took(Path path, const std::string& wire) {
  return testing::AllOf(testing::Field("path", &PathStats::path, path),
                        testing::Field("wire", &PathStats::wire, wire));
}

inline testing::Matcher<PathStats> FellBack(const std::string& reason) {
  return testing::AllOf(testing::Field("fell_back", &PathStats::fell_back, true),
                        testing::Field("reason", &PathStats::reason, testing::HasSubstr(reason)));
}

}  // namespace test
}  // namespace kvhaul

#endif  // KVHAUL_TESTS_SUPPORT_OUTCOMES_H_
