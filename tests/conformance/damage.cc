#include "tests/conformance/damage.h"

#include <sys/socket.h>
#include <ucp/api/ucp.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <string_view>

#include "tests/conformance/original.h"
#include "tests/support/memory.h"
#include "tests/support/usage.h"
#include "transport/frames.pb.h"

namespace kvhaul::test {
namespace {

constexpr int kLongRun = 256;  // No header has one.

std::atomic<bool> chunk_doomed = false;
std::atomic<bool> run_doomed = false;
std::atomic<char> doomed_byte = 0;

void OnFrameSent(std::string_view header, const void* data, size_t size) {
  std::array<uint64_t, 2> number_and_kind = {};
  header.copy(reinterpret_cast<char*>(number_and_kind.data()), sizeof(number_and_kind));
  wire::Loan loan;
  if (number_and_kind[1] != wire::LOAN || !loan.ParseFromArray(data, size)) return;
  if (chunk_doomed.exchange(false)) FlipBit(StagingRing() + loan.offset(), /*on_device=*/false);
}

void OnUcxSend(const void* data, size_t size, const ucp_request_param_t& params) {
  const bool is_chunk = size > 0 && (params.flags & UCP_AM_SEND_FLAG_RNDV) != 0;
  if (!is_chunk || !chunk_doomed.exchange(false)) return;
  FlipBit(static_cast<char*>(const_cast<void*>(data)), params.memory_type == UCS_MEMORY_TYPE_CUDA);
}

void OnReceived(char* begin, char* end) {
  if (!run_doomed) return;
  char* const run = std::search_n(begin, end, kLongRun, doomed_byte.load());
  if (run != end && run_doomed.exchange(false)) FlipBit(run + kLongRun / 2, /*on_device=*/false);
}

}  // namespace

void FlipBit(char* byte, bool on_device) {
  char value = 0;
  CopyBytes(&value, byte, 1, on_device);
  value ^= 1;
  CopyBytes(byte, &value, 1, on_device);
}

void DamageNextChunkSent() { chunk_doomed = true; }

void DamageNextRunReceived(char byte) {
  doomed_byte = byte;
  run_doomed = true;
}

// These two stand in for the libraries' own, in the whole process.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name)

extern "C" ssize_t recv(int socket, void* buffer, size_t size, int flags) {
  static auto* const original = KVHAUL_ORIGINAL(recv);
  const ssize_t got = original(socket, buffer, size, flags);
  if (got > 0) OnReceived(static_cast<char*>(buffer), static_cast<char*>(buffer) + got);
  return got;
}

// NOLINTEND(readability-inconsistent-declaration-parameter-name)

extern "C" ucs_status_ptr_t ucp_am_send_nbx(ucp_ep_h ep, unsigned id, const void* header,
                                            size_t header_length, const void* buffer, size_t count,
                                            const ucp_request_param_t* param) {
  static auto* const original = KVHAUL_ORIGINAL(ucp_am_send_nbx);
  OnFrameSent({static_cast<const char*>(header), header_length}, buffer, count);
  OnUcxSend(buffer, count, *param);
  return original(ep, id, header, header_length, buffer, count, param);
}

}  // namespace kvhaul::test
