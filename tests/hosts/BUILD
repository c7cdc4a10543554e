load("@conda//:prefix.bzl", "PREFIX")
load(":hosts.bzl", "guest_test", "namespace_test")

exports_files(
    [
        "bench_across_namespaces.sh",
        "run_in_guest.sh",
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

namespace_test(
    name = "namespaces_test",
    size = "medium",
    binary = "//:kvhaul",
)
