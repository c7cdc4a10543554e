#include "cli/bench/rank_process.h"

#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>
#include <utility>

#include "base/status_macros.h"
#include "cli/text.h"

namespace kvhaul::cli {

Result<std::unique_ptr<RankProcess>> RankProcess::Spawn(std::string name,
                                                        std::chrono::milliseconds silence_limit) {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0) {
    return SystemError(Code::kResourceExhausted, "cannot start " + name);
  }
  Socket ours(ends[0]);
  const Socket theirs(ends[1]);

  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, theirs.fd(), STDIN_FILENO);
  std::string program = "kvhaul";
  std::string command = kRankCommand;
  char* const arguments[] = {program.data(), command.data(), nullptr};
  pid_t pid = 0;
  const int error = posix_spawn(&pid, "/proc/self/exe", &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) {
    return Error(Code::kResourceExhausted, "cannot start ", name, ": ", std::strerror(error));
  }
  return std::make_unique<RankProcess>(std::move(name), silence_limit, pid, std::move(ours));
}

RankProcess::RankProcess(std::string name, std::chrono::milliseconds silence_limit, pid_t pid,
                         Socket socket)
    : name_(std::move(name)),
      silence_limit_(silence_limit),
      pid_(pid),
      socket_(std::move(socket)) {}

RankProcess::~RankProcess() {
  if (!pid_) return;
  kill(*pid_, SIGKILL);
  waitpid(*pid_, nullptr, 0);
}

void RankProcess::Give(Order order, const Json& argument) {
  result_.reset();
  // This fails only if the rank is gone, which Poll reports.
  socket_.SendAll(JsonLine({{"order", order}, {"with", argument}}));
}

Status RankProcess::Poll() {
  if (!pid_) return Error(Code::kUnavailable, name_, " has exited");
  const auto now = std::chrono::steady_clock::now();
  std::array<char, 1 << 16> buffer;
  const ssize_t received = recv(socket_.fd(), buffer.data(), buffer.size(), MSG_DONTWAIT);
  if (received < 0 && errno == EAGAIN) {
    if (now - last_heard_ < silence_limit_) return {};
    return Error(Code::kUnavailable, name_, " has been silent for ",
                 Seconds(silence_limit_.count() / 1e3));
  }
  if (received <= 0) return Reap();

  last_heard_ = now;
  inbox_.append(buffer.data(), received);
  for (size_t end = 0; (end = inbox_.find('\n')) != std::string::npos; inbox_.erase(0, end + 1)) {
    if (end == 0) continue;
    Json answer = Json::parse(inbox_.substr(0, end));
    if (answer.contains("error")) {
      return Error(answer["code"].get<Code>(), name_, ": ", answer["error"].get<std::string>());
    }
    result_ = std::move(answer["result"]);
  }
  return {};
}

Result<Json> RankProcess::Ask(Order order, const Json& argument) {
  Give(order, argument);
  while (!result_) {
    pollfd answer = {.fd = fd(), .events = POLLIN};
    poll(&answer, 1, silence_limit_.count());
    KVHAUL_RETURN_IF_ERROR(Poll());
  }
  return *result_;
}

void RankProcess::Freeze() const {
  siginfo_t event;
  if (pid_ && kill(*pid_, SIGSTOP) == 0) waitid(P_PID, *pid_, &event, WSTOPPED | WEXITED | WNOWAIT);
}

void RankProcess::Thaw() const {
  if (pid_) kill(*pid_, SIGCONT);
}

Status RankProcess::Reap() {
  int status = 0;
  waitpid(*std::exchange(pid_, std::nullopt), &status, 0);
  return WIFSIGNALED(status)
             ? Error(Code::kUnavailable, name_, " died: ", strsignal(WTERMSIG(status)))
             : Error(Code::kUnavailable, name_, " exited with status ", WEXITSTATUS(status));
}

}  // namespace kvhaul::cli
