#include "tests/conformance/process.h"

#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "tests/support/outcomes.h"

namespace kvhaul::test {
namespace {

constexpr std::string_view kChildFlag = "--child";

}  // namespace

bool Process::Init(int argc, char** argv) {
  // NCCL refuses two ranks on one GPU, unless it takes them to be on different hosts.
  setenv("NCCL_HOSTID", ("kvhaul-" + std::to_string(getpid())).c_str(), 1);
  const char* link = std::getenv("KVHAUL_LINK");  // Between the two hosts of a namespace_test.
  setenv("NCCL_SOCKET_IFNAME", link != nullptr ? link : "lo", 1);
  setenv("NCCL_IB_DISABLE", "1", 1);
  // Its health monitor dials a dead process for a minute, with sockets that would count as leaks.
  setenv("NCCL_RAS_ENABLE", "0", 1);
  // Or other streams may share a hardware queue with a kernel that waits for a frozen peer.
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 1);
  if (argc != 2 || argv[1] != kChildFlag) return false;
  prctl(PR_SET_PDEATHSIG, SIGKILL);  // A frozen process would not see its socket close.
  return true;
}

Process::Process(std::vector<std::string> launcher) {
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
  std::vector<std::string> words = std::move(launcher);
  words.push_back(std::filesystem::read_symlink("/proc/self/exe"));
  words.emplace_back(kChildFlag);
  std::vector<char*> arguments(words.size() + 1);
  std::ranges::transform(words, arguments.begin(), [](std::string& word) { return word.data(); });
  const int error = posix_spawnp(&pid_, arguments[0], &actions, nullptr, arguments.data(), environ);
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) Die({Code::kInternal, "cannot start " + words.front()});
}

void Process::Freeze() const {
  if (!alive()) return;
  kill(pid_, SIGSTOP);
  siginfo_t event;
  TEMP_FAILURE_RETRY(waitid(P_PID, pid_, &event, WSTOPPED | WEXITED | WNOWAIT));
}

void Process::Thaw() const {
  if (alive()) kill(pid_, SIGCONT);
}

int Process::Kill() {
  if (!alive()) return 0;
  kill(pid_, SIGKILL);
  int status = 0;
  TEMP_FAILURE_RETRY(waitpid(pid_, &status, 0));
  pid_ = 0;
  return WIFSIGNALED(status) ? WTERMSIG(status) : 0;
}

}  // namespace kvhaul::test
