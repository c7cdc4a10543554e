#ifndef KVHAUL_TESTS_CONFORMANCE_IPC_MAPPINGS_H_
#define KVHAUL_TESTS_CONFORMANCE_IPC_MAPPINGS_H_

namespace kvhaul::test {

// The GPU allocations of other processes that this one has mapped, and so keeps from being freed.
int OpenIpcMappings();

}  // namespace kvhaul::test

#endif  // KVHAUL_TESTS_CONFORMANCE_IPC_MAPPINGS_H_
