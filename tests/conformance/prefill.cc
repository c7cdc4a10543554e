#include "tests/conformance/prefill.h"

#include <spawn.h>
#include <sys/wait.h>

#include <csignal>
#include <filesystem>

#include "tests/conformance/prefill_child.h"
#include "tests/support/outcomes.h"

namespace kvhaul::test {

Prefill::Prefill() {
  int ends[2];
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0) {
    Die({Code::kInternal, "socketpair failed"});
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor far_end(ends[1]);
  const timeval patience = {.tv_sec = kPatience.count() * 3 / 2};
  setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof(patience));

  // A new image, since neither CUDA nor UCX survives a fork. Nor does it get our sockets, some of
  // which UCX leaves open across exec.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, far_end.get(), STDIN_FILENO);
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd")) {
    const int fd = std::stoi(entry.path().filename());
    if (fd > STDERR_FILENO) posix_spawn_file_actions_addclose(&actions, fd);
  }
  std::string program = std::filesystem::read_symlink("/proc/self/exe");
  std::string flag(kPrefillFlag);
  char* arguments[] = {program.data(), flag.data(), nullptr};
  const int error = posix_spawn(&pid_, program.c_str(), &actions, nullptr, arguments, environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Die({Code::kInternal, "cannot start " + program});
}

Status Prefill::Ask(const Command& command) {
  Answer answer;
  if (!WriteMessage(socket_.get(), command) || !ReadMessage(socket_.get(), answer)) {
    Kill();
    return {Code::kInternal, "the prefill process crashed or hangs"};
  }
  address_ = answer.address.str();
  return {answer.code, answer.message.str()};
}

void Prefill::Require(const Command& command) {
  EXPECT_THAT(Ask(command), IsOk()) << "for alternative " << command.index() << " of Command";
}

void Prefill::Freeze() const {
  if (!alive()) return;
  kill(pid_, SIGSTOP);
  siginfo_t event;
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &event, WSTOPPED | WEXITED | WNOWAIT));
}

void Prefill::Thaw() const {
  if (alive()) kill(pid_, SIGCONT);
}

void Prefill::Kill() {
  if (!alive()) return;
  kill(pid_, SIGKILL);
  TEMP_FAILURE_RETRY(waitpid(pid_, nullptr, 0));
  pid_ = 0;
}

}  // namespace kvhaul::test
