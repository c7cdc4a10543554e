#ifndef KVHAUL_TESTS_SUPPORT_NUMA_H_
#define KVHAUL_TESTS_SUPPORT_NUMA_H_

#include <linux/mempolicy.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <bitset>

#include "gtest/gtest.h"

namespace kvhaul::test {

// Whether each page was asked for on the node, and so is not there by chance, and lies there.
inline testing::AssertionResult IsPlacedOnNode(const void* data, size_t bytes, int node) {
  for (size_t at = 0; at < bytes; at += 4096) {
    const char* page = static_cast<const char*>(data) + at;
    std::bitset<1024> wanted;
    int actual = -1;
    syscall(SYS_get_mempolicy, nullptr, &wanted, wanted.size(), page, MPOL_F_ADDR);
    syscall(SYS_get_mempolicy, &actual, nullptr, 0, page, MPOL_F_ADDR | MPOL_F_NODE);
    if (!wanted[node]) return testing::AssertionFailure() << "byte " << at << " was not placed";
    if (actual != node) return testing::AssertionFailure() << "byte " << at << " is on " << actual;
  }
  return testing::AssertionSuccess();
}

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_SUPPORT_NUMA_H_
