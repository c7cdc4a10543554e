#ifndef KVHAUL_ENGINE_AGENT_LIVE_CHANNEL_H_
#define KVHAUL_ENGINE_AGENT_LIVE_CHANNEL_H_

#include <memory>

#include "engine/agent/live_io.h"

namespace kvhaul::engine {

// The protocol's channel over a real connection. It turns slots and boxes into buffers.
class LiveChannel final : public Channel {
 public:
  LiveChannel(LiveIo& io, std::shared_ptr<transport::Connection> connection)
      : io_(io), connection_(std::move(connection)) {}
  ~LiveChannel() override { connection_->SetHandlers({}); }

  void SetListener(Listener& listener) override;
  void Admit() override { connection_->Admit(); }
  Medium medium() const override;
  void Post(std::string envelope) override { connection_->Send(std::move(envelope)); }
  void SendChunk(const Chunk& chunk, Done done) override;
  void ExpectChunk(const Chunk& chunk, Arrived done) override;
  void PrepareReads(Done done) override;
  void Read(const std::vector<kernels::Box>& boxes, const wire::Access& from, const LocalPool& to,
            Done done) override;

 private:
  void Borrow(Chunk chunk, Arrived done);
  transport::Completion WithoutCount(const char* name, int64_t size, Done done);

  LiveIo& io_;
  std::shared_ptr<transport::Connection> connection_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_LIVE_CHANNEL_H_
