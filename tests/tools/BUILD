load("//tests/hosts:hosts.bzl", "SOFT_ROCE", "guest_test")

sh_test(
    name = "environment_test",
    size = "small",
    srcs = ["environment_test.sh"],
    data = ["//tools:environment.sh"],
)

sh_test(
    name = "bundle_test",
    size = "small",
    srcs = ["bundle_test.sh"],
    data = ["//tools/bundle"],
)

sh_test(
    name = "bundle_hosts_test",
    size = "small",
    srcs = ["bundle_hosts_test.sh"],
    data = ["//tools/bundle"],
)

guest_test(
    name = "package_rdma_test",
    args = ["$(rootpath //:package)"],
    binary = "package_rdma.sh",
    data = ["//:package"],
    env = SOFT_ROCE,
)
