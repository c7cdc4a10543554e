#ifndef KVHAUL_CLI_STORE_LIVE_ROWS_H_
#define KVHAUL_CLI_STORE_LIVE_ROWS_H_

#include <algorithm>
#include <cstdint>

#include "kvhaul/layout.h"

namespace kvhaul::cli {

// The slots that a request fills in an unsharded group, counted from its first token.
struct LiveRows {
  LiveRows(const Group& group, int64_t tokens, int64_t prefix) {
    if (group.state) return;
    if (group.window != 0) prefix = std::max(prefix, tokens - group.window);
    first = prefix / group.tokens_per_slot;
    end = tokens / group.tokens_per_slot;
  }

  int64_t count() const { return end - first; }

  int64_t first = 0;
  int64_t end = 1;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_LIVE_ROWS_H_
