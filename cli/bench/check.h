#ifndef KVHAUL_CLI_BENCH_CHECK_H_
#define KVHAUL_CLI_BENCH_CHECK_H_

#include <cstdint>
#include <span>
#include <vector>

#include "kvhaul/layout.h"
#include "kvhaul/pool.h"

namespace kvhaul::cli {

// A pool's buffers, where the CPU can reach them.
struct HostBuffers {
  std::vector<std::span<uint8_t>> kv;
  std::vector<std::span<uint8_t>> state;
};

// Writes and checks requests in one rank's pool. A byte of a request is a hash of the request, the
// field, the layer, the token and the unsharded indices, so it is the same in every layout. It is
// found by the formula at the top of layout.h; nothing here comes from the planner.
//
// Selections name attention pages in `group_pages`, and have no prefix.
class Checker {
 public:
  // What all other bytes hold. These are even and a request's bytes are odd, so that no byte that
  // is missing or out of place can pass by chance.
  enum class Background : uint8_t { kSource = 0x5A, kDestination = 0xC4 };

  // Paints the buffers with the background. This and every method share their work among `threads`.
  Checker(Layout layout, HostBuffers buffers, Background background, unsigned threads = 1);

  void Fill(int64_t request, const Selection& selection);
  // Counts the wrong bytes of a request, and returns its rows to the background.
  int64_t VerifyAndErase(int64_t request, const Selection& selection);
  // Counts the bytes of the whole pool that are not background, and repaints them.
  int64_t SweepStrays();

 private:
  // Both call `visit` from several threads, and add up what it returns.
  template <typename Visitor>
  int64_t SumOverRuns(int64_t request, const Selection& selection, Visitor visit);
  template <typename Visitor>
  int64_t SumOverBlocks(Visitor visit);

  Layout layout_;
  HostBuffers buffers_;
  uint8_t background_;
  unsigned threads_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_CHECK_H_
