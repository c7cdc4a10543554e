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
        "--transfers=600",
        "--restarts=6",
    ],
    binary = ":soak_test",
    env = SOFT_ROCE,
    tags = ["manual"],  # It does not pass in the guest: see docs/development.md.
)
