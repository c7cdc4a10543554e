// Past these, a call or a peer's message is refused. docs/sdk.md lists them.

#ifndef KVHAUL_ENGINE_LIMITS_H_
#define KVHAUL_ENGINE_LIMITS_H_

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace kvhaul::engine {

inline constexpr int kMaxRanks = 1024;
inline constexpr int kMaxLayers = 4096;
inline constexpr size_t kMaxGroups = 64;
inline constexpr size_t kMaxFields = 32;  // In a group.
inline constexpr int kMaxBuffers = 1 << 16;
inline constexpr int64_t kMaxTokens = int64_t{1} << 24;
inline constexpr int64_t kMaxSlots = INT32_MAX;
inline constexpr int64_t kMaxRowBytes = int64_t{1} << 30;  // One slot of one field and layer.
inline constexpr int64_t kMaxPoolBytes = int64_t{1} << 46;
inline constexpr size_t kMaxPools = 256;                  // Of an agent.
inline constexpr size_t kMaxTransfers = size_t{1} << 17;  // Of an agent, at one time.
inline constexpr size_t kMaxCallers = 4096;    // Links that others have opened to an agent.
inline constexpr size_t kMaxNameBytes = 1024;  // Keys and the token too.
inline constexpr size_t kMaxAttachmentBytes = size_t{1} << 20;
inline constexpr size_t kMaxQuestionBytes = size_t{1} << 14;
inline constexpr size_t kMaxAnswerBytes = size_t{1} << 27;

// A longer one is cut to this, which a clock can still add.
inline constexpr std::chrono::years kLongestTimeout(100);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_LIMITS_H_
