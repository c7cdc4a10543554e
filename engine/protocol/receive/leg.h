#ifndef KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_
#define KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "engine/protocol/digest.h"
#include "engine/protocol/receive/courses.h"
#include "engine/protocol/receive/receive.h"
#include "engine/protocol/receive/remote_pool.h"

namespace kvhaul::engine {

class Source;

// What one receive takes from one source rank: want, ready, fetch, all read, commit.
class Leg final : public Receive::Part, public std::enable_shared_from_this<Leg> {
 public:
  Leg(Context& context, Source& source, std::shared_ptr<Receive> receive,
      std::shared_ptr<const PlannedRoute> route);

  bool open() const { return stage_ != Stage::kClosed; }
  uint64_t id() const { return id_; }
  Receive& receive() const { return *receive_; }
  const RouteEnd& end() const { return end_; }
  const std::shared_ptr<const PlannedRoute>& route() const { return route_; }
  const std::shared_ptr<RemotePool>& remote_pool() const { return remote_pool_; }
  Digest& digest() { return digest_; }

  void Want(Link& link);
  absl::Status OnReady(const wire::Ready& ready, const std::shared_ptr<RemotePool>& pool);
  void OnLanded(std::span<const Span> spans);
  absl::Status OnCommit(std::string attachment);

  bool reached() const override { return stage_ != Stage::kConnecting; }
  // Fetches what has been published, if all that it waits for has come.
  void Resume() override;
  void Abandon(const absl::Status& error) override;
  std::string Waiting() const override;

 private:
  enum class Stage : uint8_t { kConnecting, kWanted, kReady, kFetching, kAllRead, kClosed };

  absl::Status Fetch();
  Circumstances Survey() const;
  void LogFallback(const Choice& choice);
  void CountByLayer(const Span& span, int sign);
  void Close();

  Context& context_;
  Source& source_;  // Only while it is open.
  std::shared_ptr<Receive> receive_;
  uint64_t id_;
  std::shared_ptr<const PlannedRoute> route_;
  RouteEnd end_;
  Stage stage_ = Stage::kConnecting;
  std::shared_ptr<RemotePool> remote_pool_;
  std::shared_ptr<const Placement> source_placement_;
  Frontier waiting_;  // What was published since the last fetch.
  std::optional<Courses> courses_;
  int64_t missing_bytes_;
  Digest digest_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_RECEIVE_LEG_H_
