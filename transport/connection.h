#ifndef KVHAUL_TRANSPORT_CONNECTION_H_
#define KVHAUL_TRANSPORT_CONNECTION_H_

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "transport/loans.h"
#include "transport/nccl/pipe.h"
#include "transport/ucx/endpoint.h"

namespace kvhaul::transport {

class Network;

// Ordered messages both ways, and bulk data towards the end that dialled. It is used on the
// network's loop. Destroying it hangs up; completions still run, once their buffers are safe.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  enum class Carrier : uint8_t { kUcx, kNccl, kLoan };

  struct Handlers {
    absl::AnyInvocable<void(std::string_view)> message;
    absl::AnyInvocable<void(absl::Status)> lost;
  };

  static std::shared_ptr<Connection> Create(Network& network, std::shared_ptr<Endpoint> control);
  Connection(Network& network, std::shared_ptr<Endpoint> control);
  ~Connection();

  void SetHandlers(Handlers handlers) { handlers_ = std::move(handlers); }
  Fabric fabric() const { return control_->fabric(); }
  void Send(std::string message);
  // Until this, only short messages pass. The end that was dialled must call it first, and then
  // send a message.
  void Admit();

  // On the end that was dialled. The other must be expecting `id`, with this size or any if it is
  // 0.
  void SendChunk(uint64_t id, const Buffer& from, Carrier carrier, Completion done);

  // On the end that dialled. Chunks that are lent need `can_borrow`, and are expected by Borrow.
  bool can_borrow() const { return borrower_ != nullptr; }
  void Borrow(uint64_t id, size_t bytes, Arrival arrival);
  void ExpectChunk(uint64_t id, const Buffer& to, Carrier carrier, Completion done);
  // Completes when every lane has connected or failed. Reads come after that.
  void OpenLanes(Completion done);
  void Read(ReadBatch batch, Completion done);

  // For the network.
  void Dial(const absl::StatusOr<Address>& address);
  void AdoptLane(const std::shared_ptr<Endpoint>& lane);

 private:
  // The chunks that are expected. Any lane may bring any of them.
  struct Landings {
    std::optional<Landing> Take(uint64_t id);

    std::mutex mutex;
    std::map<uint64_t, Landing> by_id;
  };
  using LaneWork = absl::AnyInvocable<void(Endpoint&, Completion)>;

  absl::Status OnFrame(uint32_t kind, const std::string& body);
  absl::Status OnLanes(const std::string& body);
  absl::Status OnNcclChunk(const std::string& body);
  absl::Status StartNccl();
  void OfferLanes();
  void DialLanes();
  void OnLane(LaneWork work, Completion done);
  template <typename Result>
  absl::AnyInvocable<void(Result)> OnLoop(absl::AnyInvocable<void(Result)> done) const;
  void Lose(absl::Status cause);

  Network& network_;
  Handlers handlers_;
  std::shared_ptr<Endpoint> control_;
  std::optional<Address> dialled_;
  bool admitted_ = false;
  std::string ticket_;
  std::vector<uint32_t> lane_ports_;
  std::unique_ptr<wire::SharedRing> offered_ring_;  // Not opened before the peer is admitted.
  std::vector<std::shared_ptr<Endpoint>> lanes_;
  size_t next_lane_ = 0;
  std::vector<std::pair<LaneWork, Completion>> awaiting_lane_;
  std::shared_ptr<Landings> landings_ = std::make_shared<Landings>();
  std::unique_ptr<NcclPipe> nccl_;
  std::unique_ptr<Lender> lender_;
  std::unique_ptr<Borrower> borrower_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_CONNECTION_H_
