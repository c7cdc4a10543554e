#include "transport/network.h"

#include "absl/strings/str_cat.h"
#include "base/status_macros.h"
#include "transport/ucx/loiterers.h"

namespace kvhaul::transport {
namespace {

constexpr std::chrono::seconds kTicketPatience(30);
constexpr std::chrono::seconds kLoiterPatience(5);

}  // namespace

absl::StatusOr<std::unique_ptr<Network>> Network::Create(const Site& site, int lanes) {
  const Address& listen = site.listen;
  auto network = std::make_unique<Network>(listen);
  KVHAUL_ASSIGN_OR_RETURN(network->context_, UcxContext::Create(site));
  KVHAUL_ASSIGN_OR_RETURN(network->control_, Worker::Create(network->context_, listen));
  network->address_ = listen.WithPort(network->control_->port());
  for (int i = 0; i < lanes; ++i) {
    KVHAUL_ASSIGN_OR_RETURN(auto lane, Worker::Create(network->context_, listen.WithPort(0)));
    network->lanes_.push_back(std::move(lane));
  }
  return network;
}

// The loop goes first, since a peer must have our last messages before it sees the lanes close.
// Tasks that reach it afterwards are dropped.
void Network::Stop() {
  if (control_ != nullptr) control_->Stop();
  chores_.reset();
  for (const std::unique_ptr<Worker>& lane : lanes_) lane->Stop();
}

void Network::Start(Acceptor acceptor, Worker::Poller poller, const Allocation* ring) {
  ring_ = ring;
  acceptor_ = std::move(acceptor);
  for (const std::unique_ptr<Worker>& lane : lanes_) {
    lane->Start(
        "kvhaul-lane",
        [this](const std::shared_ptr<Endpoint>& endpoint) { OnLaneAccepted(endpoint); }, nullptr);
  }
  control_->Start(
      "kvhaul-loop",
      [this](std::shared_ptr<Endpoint> endpoint) {
        acceptor_(Connection::Create(*this, std::move(endpoint)));
      },
      std::move(poller));
  Post([this] { WatchForLoiterers(); });
}

void Network::WatchForLoiterers() {
  control_->After(2 * kLoiterPatience, [this] {
    std::vector listeners = {address_};
    for (const auto& lane : lanes_) listeners.push_back(address_.WithPort(lane->port()));
    RunChore([listeners] { DismissLoiterers(listeners, kLoiterPatience); });
    WatchForLoiterers();
  });
}

// A lane's only message is the ticket of the connection that it belongs to.
void Network::OnLaneAccepted(const std::shared_ptr<Endpoint>& lane) {
  const auto spoke = std::make_shared<bool>(false);
  lane->worker().After(kTicketPatience, [weak = std::weak_ptr(lane), spoke] {
    if (const std::shared_ptr<Endpoint> lane = weak.lock(); lane && !*spoke) lane->Close();
  });
  lane->handlers().message = [this, weak = std::weak_ptr(lane), spoke](uint32_t,
                                                                       std::string ticket) {
    if (std::exchange(*spoke, true)) return;
    Post([this, lane = weak.lock(), ticket = std::move(ticket)] {
      const auto found = by_ticket_.find(ticket);
      if (found != by_ticket_.end()) return found->second.lock()->AdoptLane(lane);
      lane->worker().Post([lane] { lane->Close(); });
    });
  };
}

void Network::UseGpu(int gpu) {
  gpu_ = gpu;
  AdoptGpu(gpu);
  for (const std::unique_ptr<Worker>& lane : lanes_) lane->Post([gpu] { AdoptGpu(gpu); });
}

std::shared_ptr<Connection> Network::Dial(const std::string& address) {
  std::shared_ptr<Connection> connection =
      Connection::Create(*this, std::make_shared<Endpoint>(*control_));
  const absl::StatusOr<HostPort> name = HostPort::Parse(address);
  if (!name.ok()) {
    Reach(*connection, name.status());
  } else if (const std::optional<Address> number = Address::OfNumber(*name)) {
    Reach(*connection, *number);
  } else {
    RunChore([this, name = *name, weak = std::weak_ptr(connection)] {
      Post([this, weak, resolved = Address::Resolve(name)] {
        if (const std::shared_ptr<Connection> waiting = weak.lock()) Reach(*waiting, resolved);
      });
    });
  }
  return connection;
}

void Network::Reach(Connection& connection, const absl::StatusOr<Address>& address) const {
  if (address.ok() && address_.is_loopback() && !address->is_loopback() &&
      !address->is_wildcard()) {
    connection.Dial(absl::FailedPreconditionError(
        absl::StrCat("this agent listens on loopback, so it cannot reach ", address->name().host,
                     "; give it an address of this machine, or 0.0.0.0:0, to listen on")));
    return;
  }
  const absl::Status route = address.ok() ? context_->CheckRouteTo(*address) : address.status();
  connection.Dial(route.ok() ? address : route);
}

}  // namespace kvhaul::transport
