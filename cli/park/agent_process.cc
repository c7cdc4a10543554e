#include "cli/park/agent_process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>

#include "base/descriptor.h"
#include "cli/json.h"
#include "cli/text.h"

namespace kvhaul::cli {

Result<std::unique_ptr<AgentProcess>> AgentProcess::Start(const std::string& model,
                                                          int64_t capacity) {
  constexpr char kDoing[] = "cannot start a node agent";
  const std::string bytes = absl::StrCat(capacity);
  std::array<int, 2> ends = {};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return SystemError(Code::kResourceExhausted, kDoing);
  const Descriptor output(ends[0]);
  const pid_t pid = fork();
  if (pid == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    dup2(ends[1], STDOUT_FILENO);
    execl("/proc/self/exe", "kvhaul", "agent", "--json", "--model", model.c_str(), "--capacity",
          bytes.c_str(), nullptr);
    _exit(1);
  }
  close(ends[1]);
  if (pid < 0) return SystemError(Code::kResourceExhausted, kDoing);
  auto agent = std::make_unique<AgentProcess>(pid);

  std::string line;
  for (char next = 0; read(output.get(), &next, 1) == 1 && next != '\n';) line += next;
  const Json ready = Json::parse(line.empty() ? R"({"error": "it exited"})" : line);
  if (ready.contains("error"))
    return Error(Code::kUnavailable, kDoing, ": ", ready["error"].get<std::string>());
  agent->address_ = ready.at("listen");
  return agent;
}

AgentProcess::~AgentProcess() {
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

}  // namespace kvhaul::cli
