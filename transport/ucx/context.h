#ifndef KVHAUL_TRANSPORT_UCX_CONTEXT_H_
#define KVHAUL_TRANSPORT_UCX_CONTEXT_H_

#include <ucp/api/ucp.h>

#include <memory>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"
#include "transport/memory/allocation.h"
#include "transport/ucx/address.h"

namespace kvhaul::transport {

// Trouble with a peer or the way to it is kUnavailable.
absl::Status UcxStatus(ucs_status_t status, std::string_view doing);

// Where an agent stands, which decides the devices that it uses.
struct Site {
  Address listen;                     // TCP uses the interface that this is on,
  std::optional<Address> must_reach;  // and the one that leads to this.
  std::optional<int> gpu;             // RDMA uses the devices nearest it.
};

// UCX, set up for one agent. The UCX_* variables override all that it sets.
class UcxContext {
 public:
  static absl::StatusOr<std::shared_ptr<UcxContext>> Create(const Site& site);

  UcxContext() = default;
  UcxContext(const UcxContext&) = delete;
  UcxContext& operator=(const UcxContext&) = delete;
  ~UcxContext();

  ucp_context_h get() const { return context_; }
  // One with only shared memory, or null if the machine has none.
  ucp_context_h for_shortcuts() const { return for_shortcuts_; }
  bool has_rdma() const { return has_rdma_; }
  bool has_gpudirect() const { return has_gpudirect_; }
  // An error if the route to `peer` is sure to leave by an interface that is not in use.
  absl::Status CheckRouteTo(const Address& peer) const;

 private:
  ucp_context_h context_ = nullptr;
  ucp_context_h for_shortcuts_ = nullptr;
  bool has_rdma_ = false;
  bool has_gpudirect_ = false;
  std::set<std::string> interfaces_;  // Empty if the choice is not ours.
};

// Memory to send from or receive into, with the handle of the registration that covers it.
struct Buffer {
  Region region;
  ucp_mem_h registration = nullptr;
  bool on_gpu = false;
};

// Memory registered with every device that can reach it. Any thread may make or destroy one.
class Registration {
 public:
  static absl::StatusOr<std::unique_ptr<Registration>> Create(std::shared_ptr<UcxContext> context,
                                                              Region region);
  Registration(std::shared_ptr<UcxContext> context, Buffer whole)
      : context_(std::move(context)), whole_(whole) {}
  Registration(const Registration&) = delete;
  Registration& operator=(const Registration&) = delete;
  ~Registration();

  Region region() const { return whole_.region; }
  Buffer Part(Region part) const { return {part, whole_.registration, whole_.on_gpu}; }
  // What a peer needs to read the region. UCX cannot make it read-only.
  absl::StatusOr<std::string> PackKey() const;

 private:
  std::shared_ptr<UcxContext> context_;
  Buffer whole_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_CONTEXT_H_
