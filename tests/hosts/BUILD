load("@conda//:prefix.bzl", "PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load(":hosts.bzl", "SOFT_ROCE", "guest_test", "namespace_test")

exports_files(
    [
        "on_host.sh",
        "run_in_guest.sh",
        "run_on_two_hosts.sh",
        "skip.sh",
    ],
    visibility = [
        "//tests:__subpackages__",
        "//tools/bundle:__pkg__",
    ],
)

cc_binary(
    name = "last_wqe_once.so",
    testonly = True,
    srcs = ["last_wqe_once.cc"],
    linkopts = ["-ldl"],
    linkshared = True,
    visibility = ["//tests:__subpackages__"],
    deps = ["@conda//:verbs_headers"],
)

guest_test(
    name = "soft_roce_test",
    size = "medium",
    args = [PREFIX + "/bin/ucx_perftest"],
    binary = "soft_roce.sh",
)

guest_test(
    name = "numa_test",
    size = "medium",
    binary = ":numa",
)

cc_binary(
    name = "numa",
    testonly = True,
    srcs = ["numa_test.cc"],
    deps = [
        "//tests/support:numa",
        "//transport/memory",
        "@conda//:gtest_main",
    ],
)

namespace_test(
    name = "namespaces_test",
    size = "medium",
    args = ["$(rootpath //:kvhaul)"],
    binary = "bench_across_namespaces.sh",
    data = ["//:kvhaul"],
)

namespace_test(
    name = "links_test",
    size = "medium",
    args = ["--gtest_filter=-Rdma*"],
    binary = ":links",
    tags = [
        "asan",
        "tsan",
    ],
)

guest_test(
    name = "links_rdma_test",
    args = [
        "$(rootpath :links)",
        "--gtest_filter=Rdma*",
    ],
    binary = "on_rdma_wire.sh",
    data = [":links"],
    env = SOFT_ROCE | {"UCX_LOG_LEVEL": "fatal"},  # It logs each change of address.
)

cc_binary(
    name = "links",
    testonly = True,
    srcs = [
        "addresses_test.cc",
        "links_test.cc",
        "two_hosts.h",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = ["//tests/conformance:rig"],
)
