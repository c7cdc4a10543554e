#include "transport/network.h"

#include <chrono>
#include <future>
#include <memory>

#include "gtest/gtest.h"

namespace kvhaul::transport {
namespace {

std::unique_ptr<Network> DropsEveryCaller() {
  std::unique_ptr<Network> network = *Network::Create({*Address::OfNumber({"127.0.0.1"})}, 1);
  network->Start([](const std::shared_ptr<Connection>& /*caller*/) {}, nullptr);
  return network;
}

// As an agent does while it shuts down, which would otherwise wait for the caller to give up.
TEST(Network, ACallerThatIsDroppedOnArrivalIsTurnedAway) {
  std::promise<absl::Status> lost;
  std::shared_ptr<Connection> connection;
  const std::unique_ptr<Network> called = DropsEveryCaller();
  const std::unique_ptr<Network> caller = DropsEveryCaller();
  caller->Post([&] {
    connection = caller->Dial(called->address().name().ToString());
    connection->SetHandlers({.lost = [&](const absl::Status& cause) { lost.set_value(cause); }});
  });

  std::future<absl::Status> cause = lost.get_future();
  const bool ended = cause.wait_for(std::chrono::seconds(30)) == std::future_status::ready;
  caller->Post([&] { connection.reset(); });
  ASSERT_TRUE(ended);
  EXPECT_EQ(cause.get().code(), absl::StatusCode::kUnavailable);
}

}  // namespace
}  // namespace kvhaul::transport
