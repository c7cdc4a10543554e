// How the two ends of a link show each other that they have the same token, without sending it.

#ifndef KVHAUL_ENGINE_PROTOCOL_PROOF_H_
#define KVHAUL_ENGINE_PROTOCOL_PROOF_H_

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace kvhaul::engine {

inline constexpr size_t kChallengeBytes = 32;

// The numbers are part of the protocol.
enum class LinkEnd : uint8_t { kCaller, kCalled };

// HMAC-SHA256 of the prover's end and both challenges. So it is of no use on another link, or sent
// back on the same one.
std::string Prove(std::string_view token, LinkEnd prover, std::string_view provers_challenge,
                  std::string_view verifiers_challenge);

// Takes as long wherever they differ.
bool SameProof(std::string_view a, std::string_view b);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_PROOF_H_
