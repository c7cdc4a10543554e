// Who has which slots of a pool. All three classes are thread-safe, and an error changes nothing.

#ifndef KVHAUL_SLOTS_H_
#define KVHAUL_SLOTS_H_

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/pool.h"
#include "kvhaul/status.h"

namespace kvhaul {

// Hands out the ids below a count: of token slots, or of pages.
class SlotAllocator {
 public:
  // With `padding`, id 0 is never handed out.
  static Result<SlotAllocator> Create(int64_t count, bool padding = false);

  SlotAllocator(SlotAllocator&&) noexcept;
  SlotAllocator& operator=(SlotAllocator&&) noexcept;
  ~SlotAllocator();

  Status Allocate(std::span<int32_t> ids);  // Fills all of `ids`, or fails with kResourceExhausted.
  Status Free(std::span<const int32_t> ids);
  void Clear();  // Frees all.
  int64_t available() const;

 private:
  struct Impl;
  explicit SlotAllocator(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

struct StateSlotsOptions {
  bool padding = false;  // Slot 0 is never handed out.
  int draft_tokens = 0;  // Scratch states for each slot, for speculative decoding.
};

// Hands out the state slots of a pool, which must outlive it. Writes are queued as by Copy.
class StateSlots {
 public:
  static Result<StateSlots> Create(const Pool& pool, const StateSlotsOptions& options = {});

  StateSlots(StateSlots&&) noexcept;
  StateSlots& operator=(StateSlots&&) noexcept;
  ~StateSlots();

  Status Allocate(std::span<int32_t> slots, Stream stream = nullptr);  // They come zeroed.
  Result<int32_t> Fork(int32_t slot, Stream stream = nullptr);  // A new slot with the same state.
  Status Copy(int32_t from, int32_t to, Stream stream = nullptr);
  Status Free(std::span<const int32_t> slots);
  void Clear();
  int64_t available() const;

  // Null without `draft_tokens`. Draft d of slot s lies at s * draft_tokens + d. No agent knows it.
  const Pool* scratch() const;

 private:
  struct Impl;
  explicit StateSlots(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

struct RequestTableOptions {
  int rows = 0;                 // The most requests at one time.
  StateSlots* state = nullptr;  // For a model with recurrent state. It must outlive the table.
  int checkpoints = 0;          // Up to 2 more state slots for each request.
};

// From a request to its slots. It owns the state slots. Token slots stay the caller's, since
// requests may share a prefix.
class RequestTable {
 public:
  struct Row {
    int index = 0;
    std::optional<int32_t> state_slot;
    std::vector<int32_t> checkpoints;

    bool operator==(const Row&) const = default;
  };

  static Result<RequestTable> Create(const RequestTableOptions& options);

  RequestTable(RequestTable&&) noexcept;
  RequestTable& operator=(RequestTable&&) noexcept;
  ~RequestTable();

  // A request that is open already, as in chunked prefill, keeps its row and its state.
  Result<Row> Open(std::string_view request, Stream stream = nullptr);
  // Keeps the request's `first` slots, and puts these after them. Name a `group` that has slots of
  // its own; the others share one table, whose length is that of the request.
  Status Write(std::string_view request, int64_t first, std::span<const int32_t> slots,
               const std::string& group = {});
  Result<Selection> Select(std::string_view request) const;
  // Frees its row and its state slots, but for `keep`, which becomes the caller's.
  Status Finish(std::string_view request, std::optional<int32_t> keep = {});
  int64_t available() const;

 private:
  struct Impl;
  explicit RequestTable(std::unique_ptr<Impl> impl);
  std::unique_ptr<Impl> impl_;
};

}  // namespace kvhaul

#endif  // KVHAUL_SLOTS_H_
