#ifndef KVHAUL_CLI_PARK_AGENT_PROCESS_H_
#define KVHAUL_CLI_PARK_AGENT_PROCESS_H_

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <string>

#include "kvhaul/status.h"

namespace kvhaul::cli {

// A `kvhaul agent` on loopback, which ends with this object or with the thread that started it.
class AgentProcess {
 public:
  // Returns once it is ready.
  static Result<std::unique_ptr<AgentProcess>> Start(const std::string& model, int64_t capacity);
  explicit AgentProcess(pid_t pid) : pid_(pid) {}
  AgentProcess(const AgentProcess&) = delete;
  AgentProcess& operator=(const AgentProcess&) = delete;
  ~AgentProcess();

  const std::string& address() const { return address_; }

 private:
  pid_t pid_;
  std::string address_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_PARK_AGENT_PROCESS_H_
