#include "transport/network.h"

#include <chrono>
#include <future>
#include <memory>

#include "gmock/gmock.h"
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

TEST(Network, AnAdmittedPeerMaySendNearly256MiBAndNoMore) {
  constexpr size_t kLimit = size_t{256} << 20;
  constexpr size_t kNearly = kLimit - 1024;
  size_t heard = 0;
  std::promise<absl::Status> lost;
  std::shared_ptr<Connection> outgoing;
  std::shared_ptr<Connection> incoming;
  const std::unique_ptr<Network> caller = DropsEveryCaller();
  const std::unique_ptr<Network> called = *Network::Create({*Address::OfNumber({"127.0.0.1"})}, 1);
  const auto hear = [&](std::string_view message) {
    heard += message.size();
    incoming->Send("more");
  };
  called->Start(
      [&](std::shared_ptr<Connection> connection) {
        incoming = std::move(connection);
        incoming->SetHandlers({hear, [&](const absl::Status& cause) { lost.set_value(cause); }});
        incoming->Admit();
        incoming->Send("begin");
      },
      nullptr);
  const auto answer = [&](std::string_view prompt) {
    outgoing->Send(std::string(prompt == "begin" ? kNearly : kLimit + 1, 'm'));
  };
  caller->Post([&] {
    outgoing = caller->Dial(called->address().name().ToString());
    outgoing->SetHandlers({answer, [](const absl::Status&) {}});
  });

  std::future<absl::Status> cause = lost.get_future();
  const bool ended = cause.wait_for(std::chrono::seconds(50)) == std::future_status::ready;
  caller->Post([&] { outgoing.reset(); });
  called->Post([&] { incoming.reset(); });
  caller->Stop();
  called->Stop();
  ASSERT_TRUE(ended);
  EXPECT_EQ(heard, kNearly);
  EXPECT_THAT(cause.get().message(), testing::HasSubstr("over 268435456 bytes"));
}

}  // namespace
}  // namespace kvhaul::transport
