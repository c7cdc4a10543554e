#include "cli/bench/rank_command.h"

#include <poll.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <chrono>
#include <cstdlib>
#include <ctime>
#include <iostream>
#include <mutex>
#include <string>
#include <string_view>
#include <thread>

#include "cli/bench/orders.h"
#include "cli/bench/rank.h"
#include "cli/bench/socket.h"

namespace kvhaul::cli {
namespace {

constexpr int kHeartbeatMs = 1000;

// The rank's end of the socket. Whatever the rank is busy with, this shows the coordinator that it
// lives, and ends the process when the coordinator is gone.
class Uplink {
 public:
  ~Uplink() {
    watcher_.request_stop();
    shutdown(socket_.fd(), SHUT_RD);  // Wakes the watcher.
  }

  void Send(std::string_view line) {
    const std::scoped_lock lock(mutex_);
    if (!socket_.SendAll(line)) std::_Exit(EXIT_FAILURE);
  }

 private:
  void Watch(const std::stop_token& stop) {
    pollfd hangup = {.fd = socket_.fd(), .events = POLLRDHUP};
    while (poll(&hangup, 1, kHeartbeatMs) <= 0) Send("\n");
    if (!stop.stop_requested()) std::_Exit(EXIT_FAILURE);
  }

  Socket socket_{dup(STDIN_FILENO)};
  std::mutex mutex_;
  std::jthread watcher_{[this](const std::stop_token& stop) { Watch(stop); }};
};

double IdleCpuPercent(std::chrono::duration<double> pause) {
  const std::clock_t before = std::clock();
  std::this_thread::sleep_for(pause);
  return 100.0 * (std::clock() - before) / CLOCKS_PER_SEC / pause.count();
}

Result<Json> Obey(Order order, const Json& argument, std::unique_ptr<Rank>& rank) {
  switch (order) {
    case Order::kStart: {
      KVHAUL_ASSIGN_OR_RETURN(rank, Rank::Start(argument.get<RankSpec>()));
      return Json(rank->address());
    }
    case Order::kConnect:
      KVHAUL_RETURN_IF_ERROR(rank->Connect(argument.get<std::string>()));
      break;
    case Order::kPrepare:
      KVHAUL_RETURN_IF_ERROR(rank->Prepare(argument.get<Round>()));
      break;
    case Order::kReceive:
      return Json(rank->Receive());
    case Order::kCompute:
      KVHAUL_RETURN_IF_ERROR(rank->Compute());
      break;
    case Order::kReport:
      return Json(rank->prefill_outcome());
    case Order::kIdle:
      return Json(IdleCpuPercent(std::chrono::milliseconds(argument.get<int64_t>())));
    case Order::kCheck: {
      KVHAUL_ASSIGN_OR_RETURN(const int64_t mismatched, rank->Check());
      return Json(mismatched);
    }
    case Order::kStop:
      break;
  }
  return Json();
}

class RankCommand : public Command {
 public:
  Usage Describe() override { return {.name = kRankCommand}; }

  Result<Report> Run(bool /*interactive*/) override {
    int type = 0;
    socklen_t size = sizeof type;
    if (getsockopt(STDIN_FILENO, SOL_SOCKET, SO_TYPE, &type, &size) != 0) {
      return Invalid(kRankCommand, " is only for `kvhaul bench` to start");
    }
    prctl(PR_SET_NAME, "kvhaul-rank");  // Or `top` would show "exe".

    Uplink uplink;
    std::unique_ptr<Rank> rank;
    for (std::string line; std::getline(std::cin, line) && !std::cin.eof();) {
      const Json message = Json::parse(line);
      const auto order = message.at("order").get<Order>();
      if (order == Order::kStop) break;
      const Result<Json> result = Obey(order, message.at("with"), rank);
      const Status& status = result.status();
      uplink.Send(JsonLine(result.ok()
                               ? Json{{"result", *result}}
                               : Json{{"code", status.code()}, {"error", status.message()}}));
    }
    return Report();
  }
};

}  // namespace

std::unique_ptr<Command> NewRankCommand() { return std::make_unique<RankCommand>(); }

}  // namespace kvhaul::cli
