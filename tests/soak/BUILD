load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tests/hosts:hosts.bzl", "SOFT_ROCE", "guest_test")

cc_test(
    name = "soak_test",
    size = "large",
    srcs = [
        "player.cc",
        "player.h",
        "round.cc",
        "round.h",
        "soak_test.cc",
    ],
    args = select({
        "//tools/sanitizers:on": [
            "--transfers=6000",
            "--restarts=9",
        ],
        "//conditions:default": [],
    }),
    tags = [
        "asan",
        "cpu:2",
        "tsan",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//tests/conformance:settings",
        "//tests/support:outcomes",
        "@conda//:absl",
    ],
)

guest_test(
    name = "soak_rdma_test",
    timeout = "eternal",
    args = [
        "--settings=rdma",
        "--transfers=1200",
        "--restarts=12",
        "--warm_up=20",  # UCX allocates for each lane and device when a long read first uses it.
    ],
    binary = ":soak_test",
    # UCX pins a pool of buffers at its first use. These bring each first use into the warm-up.
    env = SOFT_ROCE | {
        "UCX_IB_TX_BUFS_GROW": "1024",  # The default, which holds all the reads of a burst.
        "UCX_KEEPALIVE_INTERVAL": "1s",
        "UCX_ZCOPY_THRESH": "256",  # Else only a rare, long control message is sent in place.
    },
    tags = ["manual"],  # CI has no time left for it.
)
