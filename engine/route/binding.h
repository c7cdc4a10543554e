// Turns the spans of a route into boxes for the kernels, in two steps: a route is bound to a pool
// once, and the result to each request's pages.

#ifndef KVHAUL_ENGINE_ROUTE_BINDING_H_
#define KVHAUL_ENGINE_ROUTE_BINDING_H_

#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "absl/status/statusor.h"
#include "engine/layout/placement.h"
#include "engine/route/route.h"
#include "kernels/box.h"

namespace kvhaul::engine {

// Where a pool's buffers start, in whichever address space the boxes are meant for.
struct Addresses {
  std::vector<uintptr_t> kv;
  std::vector<uintptr_t> state;

  uintptr_t Of(const Group& group, const Plane& plane) const {
    return (group.state ? state : kv)[plane.buffer] + plane.offset;
  }
};

// A route as it lies in one pool, at either of its ends.
class BoundRoute {
 public:
  // Checks that the pool holds every piece, since the route may be a peer's word.
  static absl::StatusOr<std::shared_ptr<const BoundRoute>> Bind(
      const Route& route, std::shared_ptr<const Layout> layout, const Addresses& addresses,
      Role end);

  const Layout& layout() const { return *layout_; }
  int pieces() const { return pieces_.size(); }
  // The index of the piece's group in this end's layout.
  size_t group(int piece) const { return pieces_[piece].group; }
  std::span<const int> layers(int piece) const { return pieces_[piece].layers; }
  int64_t row_bytes(int piece) const { return pieces_[piece].shape.row_bytes(); }
  // A piece's planes, dimensions and element, and where they lie. Both lack its rows.
  const kernels::Box& shape(int piece) const { return pieces_[piece].shape; }
  kernels::Side side(int piece) const;

 private:
  friend class RouteEnd;

  struct BoundPiece {
    size_t group;
    std::vector<int> layers;
    RowShard other_rows;
    kernels::Box shape;             // Its planes, dimensions and element; no rows or sides.
    kernels::Side side;             // Without its tables.
    std::vector<uintptr_t> planes;  // Empty where they are evenly spaced.
  };

  static absl::StatusOr<BoundPiece> BindPiece(const Piece& piece, const Layout& layout,
                                              const Addresses& addresses, Role end);

  std::shared_ptr<const Layout> layout_;
  std::vector<BoundPiece> pieces_;
};

// One request at one end of a route. The boxes that it makes borrow its tables.
class RouteEnd {
 public:
  // `prefix` is the receiver's, and must leave out at least what the placement does.
  RouteEnd(std::shared_ptr<const BoundRoute> route, std::shared_ptr<const Placement> placement,
           int64_t prefix);

  const BoundRoute& route() const { return *route_; }

  int64_t prefix() const { return prefix_; }

  // How many of a piece's rows are final once the first `tokens` tokens are.
  int64_t RowsBefore(int piece, int64_t tokens) const;
  // All of a piece that the placement reaches.
  Span Whole(int piece) const;
  // What a piece gains in some layers when they go from `tokens.begin` to `tokens.end`.
  Span Part(int piece, Range layers, Range tokens) const;
  bool Contains(const Span& span) const;
  int64_t Bytes(const Span& span) const;
  int64_t TotalBytes() const;

  // Between the pool and a span packed densely at `packed`.
  kernels::Box Gather(const Span& span, uintptr_t packed) const;
  kernels::Box Scatter(const Span& span, uintptr_t packed) const;
  // From the source's end of the same route and request.
  kernels::Box CopyFrom(const RouteEnd& source, const Span& span) const;

 private:
  // The request's rows in one group that both ranks hold.
  struct SharedRows {
    int64_t count = -1;           // Until it is worked out.
    int64_t first = 0;            // In the placement's table.
    std::vector<int32_t> slots;   // In its place, where the other rank holds only some of our rows.
    std::vector<int32_t> locals;  // Which of our rows those are.
  };

  SharedRows FindSharedRows(size_t group_index, const RowShard& other) const;
  Range LocalRows(size_t group_index, int64_t tokens) const;
  kernels::Box Shape(const Span& span) const;
  kernels::Side PoolSide(const Span& span) const;

  std::shared_ptr<const BoundRoute> route_;
  std::shared_ptr<const Placement> placement_;
  int64_t prefix_;
  std::vector<SharedRows> rows_;  // By group.
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_ROUTE_BINDING_H_
