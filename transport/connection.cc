#include "transport/connection.h"

#include <openssl/rand.h>

#include <algorithm>

#include "absl/log/check.h"
#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "transport/frames.pb.h"
#include "transport/network.h"

namespace kvhaul::transport {
namespace {

constexpr size_t kMaxLanes = 64;
constexpr size_t kTicketBytes = 16;

absl::Status BadFrame() { return absl::InternalError("protocol violation: an unexpected frame"); }

void CloseLanes(const std::vector<std::shared_ptr<Endpoint>>& lanes) {
  for (const std::shared_ptr<Endpoint>& lane : lanes)
    lane->worker().Post([lane] { lane->Close(); });
}

}  // namespace

std::optional<Landing> Connection::Landings::Take(uint64_t id) {
  const std::scoped_lock lock(mutex);
  auto entry = by_id.extract(id);
  if (entry.empty()) return std::nullopt;
  return std::move(entry.mapped());
}

std::shared_ptr<Connection> Connection::Create(Network& network,
                                               std::shared_ptr<Endpoint> control) {
  auto connection = std::make_shared<Connection>(network, std::move(control));
  const std::weak_ptr<Connection> weak = connection;
  Endpoint::Handlers& handlers = connection->control_->handlers();
  handlers.message = [weak](uint32_t kind, const std::string& body) {
    const std::shared_ptr<Connection> self = weak.lock();
    if (self == nullptr) return;
    if (absl::Status status = self->OnFrame(kind, body); !status.ok())
      self->Lose(std::move(status));
  };
  handlers.closed = [weak](const absl::Status& cause) {
    if (const std::shared_ptr<Connection> self = weak.lock()) self->Lose(cause);
  };
  return connection;
}

Connection::Connection(Network& network, std::shared_ptr<Endpoint> control)
    : network_(network), control_(std::move(control)) {}

Connection::~Connection() {
  const absl::Status closed = absl::UnavailableError("the connection was closed");
  for (auto& [work, done] : awaiting_lane_) done(closed);
  {
    const std::scoped_lock lock(landings_->mutex);
    for (auto& [id, landing] : std::exchange(landings_->by_id, {})) landing.done(closed);
  }
  if (nccl_ != nullptr) network_.RunChore([pipe = std::move(nccl_)] {});
  if (!dialled_) network_.by_ticket_.erase(ticket_);
  // The reading end stops its reads at once. The other waits, or its peer could take the loss of a
  // lane for a failure before it has seen the last commits.
  if (dialled_ || !control_->handlers().closed) {
    CloseLanes(lanes_);
  } else {
    control_->handlers().closed = [lanes = std::move(lanes_)](const absl::Status&) {
      CloseLanes(lanes);
    };
  }
  control_->HangUp();
}

void Connection::Dial(const absl::StatusOr<Address>& address) {
  if (!address.ok()) return control_->Close(address.status());
  dialled_ = *address;
  control_->Dial(*address);
}

void Connection::Admit() {
  if (dialled_ && lane_ports_.empty()) return Lose(BadFrame());
  admitted_ = true;
  control_->Trust();
  if (!dialled_) return OfferLanes();
  if (offered_ring_ != nullptr && fabric().shared_memory)
    borrower_ = Borrower::Open(*control_, *offered_ring_);
}

void Connection::OfferLanes() {
  ticket_.resize(kTicketBytes);
  CHECK_EQ(RAND_bytes(reinterpret_cast<uint8_t*>(ticket_.data()), kTicketBytes), 1);
  network_.by_ticket_[ticket_] = weak_from_this();
  wire::Lanes lanes;
  lanes.set_ticket(ticket_);
  for (const std::unique_ptr<Worker>& lane : network_.lanes_) lanes.add_ports(lane->port());
  if (network_.ring_ != nullptr && fabric().shared_memory) {
    lender_ = std::make_unique<Lender>(*control_, *network_.ring_);
    lender_->Describe(*lanes.mutable_ring());
  }
  control_->Send(wire::LANES, lanes.SerializeAsString());
}

void Connection::AdoptLane(const std::shared_ptr<Endpoint>& lane) {
  if (lanes_.size() == kMaxLanes) return CloseLanes({lane});
  lanes_.push_back(lane);
  for (auto& [work, done] : std::exchange(awaiting_lane_, {}))
    OnLane(std::move(work), std::move(done));
}

// Only when there is bulk data, which the mapped path never has.
void Connection::DialLanes() {
  if (!lanes_.empty() || !dialled_) return;
  for (size_t i = 0; i < std::min(lane_ports_.size(), network_.lanes_.size()); ++i) {
    const Address address = dialled_->WithPort(lane_ports_[i]);
    const auto lane = lanes_.emplace_back(std::make_shared<Endpoint>(*network_.lanes_[i]));
    lane->handlers().chunk = [landings = landings_](uint64_t id) { return landings->Take(id); };
    lane->handlers().closed = [&network = network_, weak = weak_from_this(),
                               address](const absl::Status& why) {
      const absl::Status cause(
          why.code(),
          absl::StrCat("its data lane at ", address.name().ToString(), ": ", why.message()));
      network.Post([weak, cause] {
        if (const std::shared_ptr<Connection> self = weak.lock()) self->Lose(cause);
      });
    };
    lane->worker().Post([lane, address, ticket = ticket_] {
      lane->Send(wire::LANES, ticket);
      lane->Dial(address);
    });
  }
}

void Connection::Send(std::string message) { control_->Send(wire::MESSAGE, std::move(message)); }

void Connection::SendChunk(uint64_t id, const Buffer& from, Carrier carrier, Completion done) {
  done = OnLoop(std::move(done));
  if (carrier == Carrier::kUcx) {
    return OnLane(
        [id, from](Endpoint& lane, Completion sent) { lane.SendChunk(id, from, std::move(sent)); },
        std::move(done));
  }
  if (carrier == Carrier::kLoan) {
    return lender_ == nullptr ? done(BadFrame()) : lender_->Lend(id, from.region, std::move(done));
  }
  if (nccl_ == nullptr) return done(BadFrame());
  wire::NcclChunk next;
  next.set_id(id);
  next.set_bytes(from.region.length);
  control_->Send(wire::NCCL_CHUNK, next.SerializeAsString());
  if (next.bytes() == 0) return done(0);
  nccl_->Move(from.region, std::move(done));
}

void Connection::Borrow(uint64_t id, size_t bytes, Arrival arrival) {
  borrower_->Expect(id, bytes, OnLoop(std::move(arrival)));
}

void Connection::ExpectChunk(uint64_t id, const Buffer& to, Carrier carrier, Completion done) {
  done = OnLoop(std::move(done));
  if (carrier == Carrier::kUcx) {
    DialLanes();
  } else if (const absl::Status status = StartNccl(); !status.ok()) {
    return done(status);
  }
  const std::scoped_lock lock(landings_->mutex);
  landings_->by_id.emplace(id, Landing{to, std::move(done)});
}

void Connection::OpenLanes(Completion done) {
  DialLanes();
  struct Opening {
    size_t lanes;
    Completion done;
    absl::Status status;
  };
  const auto opening = std::make_shared<Opening>(lanes_.size(), std::move(done));
  for (size_t i = 0; i < lanes_.size(); ++i) {
    OnLane([](Endpoint& lane, Completion open) { lane.AwaitPeer(std::move(open)); },
           OnLoop(Completion([opening](const absl::StatusOr<size_t>& open) {
             opening->status.Update(open.status());
             if (--opening->lanes > 0) return;
             opening->status.ok() ? opening->done(0) : opening->done(opening->status);
           })));
  }
}

void Connection::Read(ReadBatch batch, Completion done) {
  OnLane([batch = std::move(batch)](Endpoint& lane,
                                    Completion read) { lane.Read(batch, std::move(read)); },
         OnLoop(std::move(done)));
}

absl::Status Connection::StartNccl() {
  if (nccl_ != nullptr) return absl::OkStatus();
  KVHAUL_ASSIGN_OR_RETURN(const std::string id, NcclPipe::NewId());
  control_->Send(wire::NCCL_ID, id);
  nccl_ = std::make_unique<NcclPipe>(id, NcclPipe::End::kReceiving, *network_.gpu_);
  return absl::OkStatus();
}

absl::Status Connection::OnFrame(uint32_t kind, const std::string& body) {
  if (kind == wire::MESSAGE) {
    if (handlers_.message) handlers_.message(body);
    return absl::OkStatus();
  }
  if (kind == wire::LANES && dialled_ && !admitted_) return OnLanes(body);
  if (kind == wire::LOAN && admitted_ && can_borrow()) return borrower_->OnLoan(body);
  if (kind == wire::LOAN_RETURNED && lender_ != nullptr) return lender_->OnReturn(body);
  if (kind == wire::NCCL_ID && admitted_ && !dialled_ && nccl_ == nullptr && network_.gpu_) {
    nccl_ = std::make_unique<NcclPipe>(body, NcclPipe::End::kSending, *network_.gpu_);
    return absl::OkStatus();
  }
  return kind == wire::NCCL_CHUNK && dialled_ && nccl_ != nullptr ? OnNcclChunk(body) : BadFrame();
}

absl::Status Connection::OnLanes(const std::string& body) {
  wire::Lanes lanes;
  if (!lanes.ParseFromString(body)) return BadFrame();
  ticket_ = lanes.ticket();
  lane_ports_.assign(lanes.ports().begin(), lanes.ports().end());
  if (lanes.has_ring()) offered_ring_ = std::make_unique<wire::SharedRing>(lanes.ring());
  return absl::OkStatus();
}

// A chunk of a cancelled transfer is received like any other, since NCCL cannot skip one.
absl::Status Connection::OnNcclChunk(const std::string& body) {
  wire::NcclChunk next;
  std::optional<Landing> landing =
      next.ParseFromString(body) ? landings_->Take(next.id()) : std::nullopt;
  if (!landing) return BadFrame();
  if (next.bytes() == landing->buffer.region.length) {
    nccl_->Move(landing->buffer.region, std::move(landing->done));
  } else {
    landing->done(next.bytes() == 0 ? absl::StatusOr<size_t>(0) : BadFrame());
  }
  return absl::OkStatus();
}

void Connection::OnLane(LaneWork work, Completion done) {
  if (lanes_.empty()) {
    awaiting_lane_.emplace_back(std::move(work), std::move(done));
    return;
  }
  const std::shared_ptr<Endpoint>& lane = lanes_[next_lane_++ % lanes_.size()];
  lane->worker().Post([lane, work = std::move(work), done = std::move(done)]() mutable {
    work(*lane, std::move(done));
  });
}

// The result may be called on any thread. `done` is both run and destroyed on the loop.
template <typename Result>
absl::AnyInvocable<void(Result)> Connection::OnLoop(absl::AnyInvocable<void(Result)> done) const {
  return [&network = network_, done = std::move(done)](Result result) mutable {
    network.Post([done = std::move(done), result = std::move(result)]() mutable {
      done(std::move(result));
    });
  };
}

void Connection::Lose(absl::Status cause) {
  if (auto lost = std::exchange(handlers_.lost, nullptr)) lost(std::move(cause));
}

}  // namespace kvhaul::transport
