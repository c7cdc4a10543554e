// Boxes over two arenas, and what copying them must leave there.

#ifndef KVHAUL_TESTS_KERNELS_SCENARIO_H_
#define KVHAUL_TESTS_KERNELS_SCENARIO_H_

#include <deque>
#include <span>
#include <vector>

#include "absl/functional/function_ref.h"
#include "kernels/box.h"
#include "tests/kernels/copier.h"

namespace kvhaul::testing {

// How one side of a box is laid out.
struct Arrangement {
  int page_rows = 0;  // 0 for no table.
  bool by_slot = false;
  bool shuffled = true;
  int first_row = 0;
  bool plane_table = false;
  bool planes_in_pages = false;
  bool transposed = false;   // The dimensions lie in reverse order.
  bool heads_first = false;  // The outermost of them lies outside the rows of a page.
  int row_padding = 0;
  int head_padding = 0;  // After the rows of a page, or of each head in it.
  int page_padding = 0;
  int plane_padding = 0;
  int misalignment = 0;
};

class Scenario {
 public:
  using CopyFunction = absl::FunctionRef<void(std::span<const kernels::Box>)>;

  // Takes the box's shape and gives it sides, in bytes of their own.
  Scenario& Add(kernels::Box box, const Arrangement& source, const Arrangement& destination);

  // Their addresses are offsets in the arenas.
  std::span<const kernels::Box> boxes() const { return boxes_; }

  // Compares the whole destination arena with that of a naive copy.
  ::testing::AssertionResult Check(Memory source, Memory destination, CopyFunction copy) const;
  // One arena after Check, with zeros for all that the boxes do not cover.
  Bytes CopiedBytes(bool in_source) const;

 private:
  kernels::Side Lay(const kernels::Box& box, const Arrangement& how, int64_t& arena_bytes);
  const int32_t* AddTable(int64_t entries, bool shuffled);

  std::vector<kernels::Box> boxes_;
  std::deque<std::vector<int32_t>> page_tables_;
  std::deque<std::vector<uintptr_t>> plane_tables_;
  int64_t source_bytes_ = 0;
  int64_t destination_bytes_ = 0;
};

Scenario OddRows(int64_t row_bytes);
// To and from pools with heads first. Each stride in turn leads to the middle of a cache line.
Scenario HeadsOf(int64_t bytes, int heads = 3);
Scenario LongTables(int64_t rows);
Scenario ManyPlanes();
// Each also goes to or from a side without gaps, such as a slot has.
Scenario RandomBoxes(int count, uint32_t seed);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_KERNELS_SCENARIO_H_
