#ifndef KVHAUL_TRANSPORT_UCX_ENDPOINT_H_
#define KVHAUL_TRANSPORT_UCX_ENDPOINT_H_

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "transport/ucx/context.h"
#include "transport/ucx/shortcut.h"

namespace kvhaul::transport {

class Worker;

// Gets the number of bytes that moved.
using Completion = absl::AnyInvocable<void(absl::StatusOr<size_t>)>;

// What UCX has found between two ends.
struct Fabric {
  bool shared_memory = false;  // One process can copy from the other's memory.
  bool rdma = false;
  bool cuda_ipc = false;
};

struct Landing {
  Buffer buffer;
  Completion done;
};

// Reads of a peer's registered memory.
struct ReadBatch {
  struct Read {
    uint64_t from;
    size_t key;  // An index into `keys`.
    Buffer to;
  };

  std::vector<std::string> keys;
  std::vector<Read> reads;
};

// One UCX endpoint, used only on its worker's thread.
//
// Completions and handlers run as tasks of the worker, outside UCX's callbacks. After a failure,
// completions wait until the endpoint has closed, so that nothing more can land in their buffers.
class Endpoint : public std::enable_shared_from_this<Endpoint> {
 public:
  static constexpr unsigned kActiveMessageId = 0;

  struct Handlers {
    absl::AnyInvocable<void(uint32_t kind, std::string body)> message;
    // Where a chunk goes, or nothing if it is not expected. It alone runs inside UCX's callback.
    absl::AnyInvocable<std::optional<Landing>(uint64_t id)> chunk;
    // Once, for whatever reason, when it has closed.
    absl::AnyInvocable<void(const absl::Status& cause)> closed;
  };

  explicit Endpoint(Worker& worker) : worker_(worker) {}

  Worker& worker() const { return worker_; }
  Handlers& handlers() { return handlers_; }

  // Messages sent before either of these are kept until then.
  void Dial(const Address& address);
  bool Accept(ucp_conn_request_h request);  // False, leaving the request alone, if it was closed.
  Fabric fabric() const;
  // Lets the peer send long messages, and opens a shortcut to it if both ends have called this.
  void Trust();

  // Messages arrive in order.
  void Send(uint32_t kind, std::string body);
  void SendChunk(uint64_t id, const Buffer& from, Completion done);
  void Read(const ReadBatch& batch, Completion done);
  // Completes with the peer's first message, which UCX holds back until both ends are connected.
  void AwaitPeer(Completion done);

  // Closes once the peer has had every message, or a moment has passed.
  void HangUp();
  void Close(absl::Status cause = absl::UnavailableError("the connection was closed"));

  ucs_status_t OnActiveMessage(std::string_view header, void* data, size_t size,
                               uint64_t attributes);

 private:
  enum class State : uint8_t { kNew, kOpen, kClosing, kClosed };
  struct Operation;

  bool usable() const { return state_ == State::kOpen && !broken_; }
  void Open(ucp_ep_params_t params);
  void SendNow(uint32_t kind, std::string body);
  void OnFrame(std::string_view header, std::string_view body);
  void OnMessage(uint64_t sequence, uint32_t kind, std::string body);
  ucs_status_t OnChunk(uint64_t id, void* data, size_t size, bool rendezvous);
  Operation* NewOperation(size_t bytes, Completion done);
  void Track(Operation* operation, absl::FunctionRef<ucs_status_ptr_t()> call);
  void Release(Operation* operation, ucs_status_t status);
  void ConnectShortcut();
  void FailSoon(absl::Status cause);
  void FinishClosing();

  Worker& worker_;
  Handlers handlers_;
  State state_ = State::kNew;
  ucp_ep_h handle_ = nullptr;
  absl::Status cause_;
  bool broken_ = false;  // UCX has given up on it.
  bool hanging_up_ = false;
  bool trusted_ = false;
  bool neighbour_ = false;
  std::unique_ptr<Shortcut> shortcut_;
  std::string peers_shortcut_;
  std::vector<std::pair<uint32_t, std::string>> unsent_;
  uint64_t sent_ = 0;
  uint64_t received_ = 0;
  std::map<uint64_t, std::pair<uint32_t, std::string>> early_;
  size_t undelivered_bytes_ = 0;
  int outstanding_ = 0;  // Operations, and the close itself.
  std::vector<Completion> awaiting_peer_;
  std::vector<Completion> failed_;
};

}  // namespace kvhaul::transport

#endif  // KVHAUL_TRANSPORT_UCX_ENDPOINT_H_
