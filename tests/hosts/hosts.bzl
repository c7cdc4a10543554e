"""Tests that run on hosts of their own. Each skips where its needs are missing."""

# The environment of a guest test that runs agents over RDMA.
SOFT_ROCE = {
    "KVHAUL_RDMA_HOST": "10.77.0.1",
    # The emulator would spend half of its time on pinning buffers.
    "UCX_IB_RX_BUFS_GROW": "256",
    "UCX_IB_RX_QUEUE_LEN": "128",
    "UCX_IB_TX_BUFS_GROW": "128",
    "UCX_TCP_RX_SEG_SIZE": "8k",
    "UCX_TCP_TX_SEG_SIZE": "8k",
}

def guest_test(name, binary, args = [], env = {}, data = [], size = "large", tags = [], **kwargs):
    """Runs a test binary in a QEMU guest with two Soft-RoCE devices and no outside network.

    The devices are rxe0 on net0 (10.77.0.1) and rxe1 on net1 (10.77.1.1). The guest sees the host's
    files read-only; the test writes under TEST_TMPDIR.

    Args:
      name: The test's name.
      binary: The program, usually a GoogleTest binary.
      args: Its arguments.
      env: Its environment. UCX_TLS defaults to rc_verbs,ud_verbs,tcp.
      data: Further files that it reads.
      size: As for any test.
      tags: As for any test.
      **kwargs: Passed to sh_test.
    """
    native.sh_test(
        name = name,
        srcs = ["//tests/hosts:run_in_guest.sh"],
        args = ["$(rootpath %s)" % binary] + args,
        env = env,
        data = data + [binary, "//tests/hosts:last_wqe_once.so", "//tests/hosts:skip.sh"],
        size = size,
        tags = tags + ["cpu:2"],
        **kwargs
    )

def namespace_test(name, binary, args = [], data = [], **kwargs):
    """Runs a test binary on the second of two hosts, which are network namespaces joined by veth.

    They are `prefill` and `decode`, and on_host.sh runs a command on either. The link `wire`
    has 10.78.0.1 and .2, and fd78::1 and ::2. The link `spare` has 10.78.1.1 and .2. Decode routes
    all other addresses to prefill, behind which is the namespace `container`, at 172.17.0.2.

    Args:
      name: The test's name.
      binary: The program.
      args: Its arguments.
      data: Further files that it reads.
      **kwargs: Passed to sh_test.
    """
    native.sh_test(
        name = name,
        srcs = ["//tests/hosts:run_on_two_hosts.sh"],
        args = ["$(rootpath %s)" % binary] + args,
        data = data + [binary, "//tests/hosts:on_host.sh", "//tests/hosts:skip.sh"],
        **kwargs
    )
