#ifndef KVHAUL_TESTS_CLI_PROCESS_H_
#define KVHAUL_TESTS_CLI_PROCESS_H_

#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <filesystem>
#include <fstream>
#include <iterator>
#include <string>
#include <string_view>
#include <vector>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/time/clock.h"
#include "nlohmann/json.hpp"

namespace kvhaul::cli {

inline std::string ReadFile(const std::filesystem::path& path) {
  std::ifstream file(path);
  return {std::istreambuf_iterator<char>(file), {}};
}

// Whether the condition comes true within a time that only a hang exceeds.
inline bool Eventually(auto condition) {
  const absl::Time deadline = absl::Now() + absl::Minutes(1);
  while (!condition()) {
    if (absl::Now() > deadline) return false;
    absl::SleepFor(absl::Milliseconds(5));
  }
  return true;
}

// The real command, started in a process group of its own. `arguments` and `environment` are
// shell words.
class Kvhaul {
 public:
  explicit Kvhaul(std::string_view arguments, std::string_view environment = "") {
    const std::string script =
        absl::StrCat(environment, " exec \"$(realpath \"$KVHAUL_BIN\")\" ", arguments);
    pid_ = fork();
    if (pid_ == 0) {
      setpgid(0, 0);
      dup2(out_, STDOUT_FILENO);
      dup2(err_, STDERR_FILENO);
      execl("/bin/bash", "bash", "-c", script.c_str(), nullptr);
      _exit(127);
    }
  }
  Kvhaul(const Kvhaul&) = delete;
  ~Kvhaul() {
    if (!ended_) {
      kill(pid_, SIGKILL);
      waitpid(pid_, nullptr, 0);
    }
    close(out_);
    close(err_);
  }

  pid_t pid() const { return pid_; }

  // Waits for the end. -1 after a signal or a hang.
  int ExitStatus() {
    if (!ended_) ended_ = Eventually([&] { return waitpid(pid_, &status_, WNOHANG) == pid_; });
    return ended_ && WIFEXITED(status_) ? WEXITSTATUS(status_) : -1;
  }

  std::string Stdout() const { return ReadFile(absl::StrCat("/proc/self/fd/", out_)); }
  std::string Stderr() const { return ReadFile(absl::StrCat("/proc/self/fd/", err_)); }
  // Throws, which fails the test, unless the output is exactly one JSON value.
  nlohmann::json Json() const { return nlohmann::json::parse(Stdout()); }

  bool Says(std::string_view text) const {
    return Eventually([&] { return absl::StrContains(Stderr(), text); });
  }

  // The live processes of its group, but for itself.
  std::vector<pid_t> Ranks() const {
    std::vector<pid_t> ranks;
    for (const auto& entry : std::filesystem::directory_iterator("/proc")) {
      std::ifstream stat(entry.path() / "stat");
      std::string name;
      char state = 0;
      pid_t pid = 0;
      pid_t parent = 0;
      pid_t group = 0;
      stat >> pid >> name >> state >> parent >> group;
      if (name == "(kvhaul-rank)" && group == pid_ && state != 'Z') ranks.push_back(pid);
    }
    return ranks;
  }

 private:
  int out_ = memfd_create("stdout", MFD_CLOEXEC);
  int err_ = memfd_create("stderr", MFD_CLOEXEC);
  pid_t pid_ = 0;
  bool ended_ = false;
  int status_ = 0;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_TESTS_CLI_PROCESS_H_
