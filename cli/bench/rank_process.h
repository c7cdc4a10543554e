#ifndef KVHAUL_CLI_BENCH_RANK_PROCESS_H_
#define KVHAUL_CLI_BENCH_RANK_PROCESS_H_

#include <sys/types.h>

#include <chrono>
#include <memory>
#include <optional>
#include <string>

#include "cli/bench/orders.h"
#include "cli/bench/socket.h"
#include "cli/json.h"
#include "kvhaul/status.h"

namespace kvhaul::cli {

// A coordinator's handle on the process of one rank. The destructor kills the process.
class RankProcess {
 public:
  // Starts this program again, in our process group. `name` is for messages: "decode rank 3".
  static Result<std::unique_ptr<RankProcess>> Spawn(std::string name,
                                                    std::chrono::milliseconds silence_limit);
  RankProcess(std::string name, std::chrono::milliseconds silence_limit, pid_t pid, Socket socket);
  ~RankProcess();

  void Give(Order order, const Json& argument = {});

  // Takes in what the rank has written, without blocking: call it when `fd` is readable, and now
  // and then. Fails if the rank could not obey, has exited, or has been silent for too long.
  Status Poll();
  int fd() const { return socket_.fd(); }

  // Gives an order, and waits for its result.
  Result<Json> Ask(Order order, const Json& argument);

  // Freeze returns once the process has stopped.
  void Freeze() const;
  void Thaw() const;

  // The result of the last order, once it is in.
  const std::optional<Json>& result() const { return result_; }

 private:
  Status Reap();

  std::string name_;
  std::chrono::milliseconds silence_limit_;
  std::optional<pid_t> pid_;
  Socket socket_;
  std::string inbox_;
  std::optional<Json> result_;
  std::chrono::steady_clock::time_point last_heard_ = std::chrono::steady_clock::now();
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_BENCH_RANK_PROCESS_H_
