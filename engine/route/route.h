// A route is what one source rank gives one destination rank. It names parts of the unsharded
// cache, with no strides or pages, so it holds for every request and for any format on either side.

#ifndef KVHAUL_ENGINE_ROUTE_ROUTE_H_
#define KVHAUL_ENGINE_ROUTE_ROUTE_H_

#include <cstdint>
#include <string>
#include <vector>

#include "engine/layout/rows.h"

namespace kvhaul::engine {

// The planner cuts larger rows, so that a row always fits a staging slot.
inline constexpr int64_t kMaxPieceRowBytes = int64_t{2} << 20;

struct Extent {
  std::string axis;
  Range range;
};

// A box of one field. Its rows are the tokens that both ranks hold.
struct Piece {
  std::string group;
  std::string field;
  std::vector<int> layers;
  std::vector<Extent> extents;  // Every axis, in the order of the wire: outermost first.
  TokenShard source_tokens;
  TokenShard destination_tokens;
};

struct Route {
  int source = 0;
  std::vector<Piece> pieces;
};

// Some layers and rows of a piece: the unit in which a request is moved.
struct Span {
  int piece = 0;
  Range planes;  // Positions in the piece's layers.
  Range rows;    // Positions among the request's rows that both ranks hold.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_ROUTE_H_
