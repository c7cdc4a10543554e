load("@conda//:prefix.bzl", "PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_binary")
load(":hosts.bzl", "guest_test", "namespace_test")

exports_files(
    [
        "on_host.sh",
        "run_in_guest.sh",
        "run_on_two_hosts.sh",
        "skip.sh",
    ],
    visibility = ["//tests:__subpackages__"],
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
    binary = ":links",
)

cc_binary(
    name = "links",
    testonly = True,
    srcs = ["links_test.cc"],
    deps = ["//tests/conformance:rig"],
)
