#include "transport/nccl/pipe.h"

#include <algorithm>

#include "base/status_macros.h"

namespace kvhaul::transport {
namespace {

// NCCL's kernels take multiprocessors from the model for as long as they wait.
constexpr int kMaxBlocks = 4;
constexpr std::chrono::microseconds kPause(20);

absl::Status Stopped() { return absl::UnavailableError("the connection was closed"); }

}  // namespace

absl::StatusOr<std::string> NcclPipe::NewId() {
  KVHAUL_ASSIGN_OR_RETURN(const Nccl* nccl, Nccl::Load());
  ncclUniqueId id;
  KVHAUL_RETURN_IF_ERROR(nccl->Check(nccl->new_id(&id), "to start"));
  return std::string(id.internal, sizeof(id.internal));
}

NcclPipe::NcclPipe(std::string id, End end, int gpu)
    : id_(std::move(id)), end_(end), gpu_(gpu), thread_([this] { Run(); }) {}

NcclPipe::~NcclPipe() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_one();
  thread_.join();
}

void NcclPipe::Move(Region on_gpu, Done done) {
  const std::scoped_lock lock(mutex_);
  queued_.push_back({on_gpu, std::move(done)});
  wake_.notify_one();
}

void NcclPipe::Run() {
  pthread_setname_np(pthread_self(), "kvhaul-nccl");
  AdoptGpu(gpu_);
  const absl::Status cause = Serve();
  // Only an abort ends a kernel whose peer has died.
  if (communicator_ != nullptr) nccl_->abort(communicator_);
  if (stream_ != nullptr) cudaStreamSynchronize(stream_.get());
  for (bool more = true; more; taken_.clear()) {
    more = TakeQueued().ok();
    for (Operation& operation : taken_) operation.done(cause);
  }
  stream_.reset();
}

absl::Status NcclPipe::Serve() {
  KVHAUL_RETURN_IF_ERROR(Join());
  while (true) {
    KVHAUL_RETURN_IF_ERROR(TakeQueued());
    for (Operation& operation : taken_) {
      if (operation.event == nullptr) KVHAUL_RETURN_IF_ERROR(Issue(operation));
    }
    const std::optional<absl::Status> oldest = PollEvent(taken_.front().event);
    // A kernel that gave up on an error also ends, so its event alone proves nothing.
    KVHAUL_RETURN_IF_ERROR(Settle(ncclInProgress, "to move a chunk"));
    if (!oldest) {
      std::this_thread::sleep_for(kPause);
      continue;
    }
    KVHAUL_RETURN_IF_ERROR(*oldest);
    taken_.front().done(taken_.front().region.length);
    taken_.pop_front();
  }
}

absl::Status NcclPipe::Join() {
  KVHAUL_ASSIGN_OR_RETURN(nccl_, Nccl::Load());
  KVHAUL_ASSIGN_OR_RETURN(stream_, NewStream());
  ncclUniqueId id = {};
  id_.copy(id.internal, sizeof(id.internal));
  ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  // An older library reads only as much of the struct as it knows.
  config.version = std::min<unsigned>(config.version, nccl_->version);
  config.blocking = 0;
  config.minCTAs = 1;
  config.maxCTAs = kMaxBlocks;
  constexpr std::string_view kDoing = "to connect";
  KVHAUL_RETURN_IF_ERROR(
      nccl_->Check(nccl_->join(&communicator_, 2, id, static_cast<int>(end_), &config), kDoing));
  return Settle(ncclInProgress, kDoing);
}

absl::Status NcclPipe::Issue(Operation& operation) {
  const Region region = operation.region;
  const int peer = 1 - static_cast<int>(end_);
  const ncclResult_t result =
      end_ == End::kSending
          ? nccl_->send(region.data(), region.length, ncclUint8, peer, communicator_, stream_.get())
          : nccl_->receive(region.data(), region.length, ncclUint8, peer, communicator_,
                           stream_.get());
  // The kernel is on the stream only once the call has settled.
  KVHAUL_RETURN_IF_ERROR(Settle(result, "to queue a chunk"));
  KVHAUL_ASSIGN_OR_RETURN(operation.event, RecordEvent(stream_.get()));
  return absl::OkStatus();
}

absl::Status NcclPipe::Settle(ncclResult_t result, std::string_view doing) {
  for (int polls = 0; result == ncclInProgress; ++polls) {
    if (stopping_) return Stopped();
    if (polls > 0) std::this_thread::sleep_for(kPause);
    KVHAUL_RETURN_IF_ERROR(nccl_->Check(nccl_->progress(communicator_, &result), doing));
  }
  return nccl_->Check(result, doing);
}

absl::Status NcclPipe::TakeQueued() {
  std::unique_lock lock(mutex_);
  wake_.wait(lock, [this] { return stopping_ || !queued_.empty() || !taken_.empty(); });
  for (; !queued_.empty(); queued_.pop_front()) taken_.push_back(std::move(queued_.front()));
  return stopping_ ? Stopped() : absl::OkStatus();
}

}  // namespace kvhaul::transport
