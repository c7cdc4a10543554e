#include "engine/protocol/proof.h"

#include <openssl/crypto.h>
#include <openssl/hmac.h>
#include <openssl/sha.h>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"

namespace kvhaul::engine {

std::string Prove(std::string_view token, LinkEnd prover, std::string_view provers_challenge,
                  std::string_view verifiers_challenge) {
  // OpenSSL under FIPS refuses a short key, and no token at all is one.
  const std::string key = absl::StrCat("kvhaul link token: ", token, ".");
  const std::string text =
      absl::StrCat(static_cast<int>(prover), provers_challenge, verifiers_challenge);
  std::string proof(SHA256_DIGEST_LENGTH, 0);
  CHECK(HMAC(EVP_sha256(), key.data(), key.size(), reinterpret_cast<const uint8_t*>(text.data()),
             text.size(), reinterpret_cast<uint8_t*>(proof.data()), nullptr));
  return proof;
}

bool SameProof(std::string_view a, std::string_view b) {
  return a.size() == b.size() && CRYPTO_memcmp(a.data(), b.data(), a.size()) == 0;
}

}  // namespace kvhaul::engine
