#include "cli/startup.h"

#include <fcntl.h>
#include <unistd.h>

#include <string_view>
#include <vector>

namespace kvhaul::cli {
namespace {

int real_stdout = -1;

// UCX takes 0.4 s to hook mmap as it loads, and only its environment can turn that off. libc has
// yet to start, and would undo a setenv, so this starts the program again.
void RestartWithoutMemoryHooks(char** argv, char** envp) {
  static char setting[] = "UCX_MEM_EVENTS=no";
  std::vector<char*> environment = {setting};
  for (; *envp != nullptr; ++envp) {
    if (std::string_view(*envp).starts_with("UCX_MEM_EVENTS=")) return;
    environment.push_back(*envp);
  }
  environment.push_back(nullptr);
  execve("/proc/self/exe", argv, environment.data());
}

void BeforeLibraries(int argc, char** argv, char** envp) {
  if (argc > 1 && std::string_view(argv[1]) == "plan") RestartWithoutMemoryHooks(argv, envp);
  real_stdout = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
  dup2(STDERR_FILENO, STDOUT_FILENO);
}

[[gnu::used, gnu::section(".preinit_array")]] constexpr auto kBeforeLibraries = &BeforeLibraries;

}  // namespace

int RealStdout() { return real_stdout; }

}  // namespace kvhaul::cli
