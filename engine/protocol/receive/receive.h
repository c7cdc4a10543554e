#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_RECEIVE_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_RECEIVE_H_

#include <memory>
#include <span>
#include <vector>

#include "engine/protocol/context.h"
#include "engine/protocol/requests.h"

namespace kvhaul::engine {

// One receive, over all its sources. It is OK when each has committed, which a source does only
// after all its bytes have landed. It ends when, besides, nothing that was let through its gate can
// still write.
class Receive : public std::enable_shared_from_this<Receive> {
 public:
  // What one source rank gives.
  class Part {
   public:
    virtual bool reached() const = 0;  // Its source has been asked.
    virtual void Resume() = 0;         // The fence is gone.
    virtual void Abandon(const absl::Status& error) = 0;
    virtual std::string Waiting() const = 0;  // For what, or nothing if it has been committed.

   protected:
    ~Part() = default;
  };

  // `on_decided` runs when the result is known, which may be before the end.
  Receive(Context& context, Request request,
          absl::AnyInvocable<void(const absl::Status&)> on_decided);

  // Only while it is undecided.
  const Request& request() const { return request_; }
  bool decided() const { return ending_ == nullptr; }

  bool ReachedAllSources() const;

  // Says what a receive without parts is waiting for.
  void SetWaiting(absl::AnyInvocable<std::string() const> waiting) {
    waiting_ = std::move(waiting);
  }
  // Runs `remind` now and then until it is decided, so that its sources do not forget the key.
  void KeepReminding(absl::AnyInvocable<void()> remind);
  void AddPart(std::weak_ptr<Part> part);
  void Unfence();
  void AddMissingRows(std::span<const int> layers, int64_t rows);
  void ReportLayers();
  void OnCommit(int source, std::string attachment, std::vector<PathStats> paths);
  void Fail(const absl::Status& error);

  // The gate in front of every write to the pages: null once the receive has failed. While the
  // result lives, the receive does not end.
  std::shared_ptr<void> PassGate() const { return ending_; }

 private:
  void Decide(const absl::Status& status);
  absl::Status Overdue() const;

  Request request_;
  absl::AnyInvocable<void(const absl::Status&)> on_decided_;
  absl::AnyInvocable<std::string() const> waiting_;
  std::shared_ptr<Ending> ending_;
  std::vector<std::weak_ptr<Part>> parts_;
  std::vector<int64_t> missing_rows_;  // By layer, over all pieces.
  int landed_layers_ = 0;
  size_t commits_ = 0;
  int attachment_source_ = -1;
  Timer deadline_;
  Timer reminder_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_RECEIVE_H_
