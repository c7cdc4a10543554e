// Linked into every sanitized program. To see whether it may read a peer, UCX reads into the very
// iovec that it passes (cma_iface.c). If the peer has that address mapped, a sanitizer then follows
// the peer's bytes as a pointer, and crashes. So it gets a copy to look at.

#include <dlfcn.h>
#include <sys/uio.h>

#include <cstdint>
#include <vector>

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name)
ssize_t process_vm_readv(pid_t pid, const iovec* local, size_t local_count, const iovec* remote,
                         size_t remote_count, uint64_t flags) noexcept {
  static auto* const kIntercepted =
      reinterpret_cast<decltype(process_vm_readv)*>(dlsym(RTLD_NEXT, "process_vm_readv"));
  const std::vector<iovec> copy(local, local + local_count);
  return kIntercepted(pid, copy.data(), local_count, remote, remote_count, flags);
}
