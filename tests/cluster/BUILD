load("@rules_cc//cc:defs.bzl", "cc_test")
load("//tests/hosts:hosts.bzl", "namespace_test")

cc_test(
    name = "contents_test",
    size = "small",
    srcs = ["contents_test.cc"],
    deps = [
        "//engine",
        "//examples/cluster:contents",
        "@conda//:gtest_main",
    ],
)

sh_test(
    name = "namespaces_test",
    size = "medium",
    srcs = ["namespaces_test.sh"],
    data = [
        "expect.sh",
        "//examples/cluster:namespaces",
        "//tests/hosts:skip.sh",
    ],
    tags = ["cpu:2"],
)

# In a namespace, the example's fixed ports are free and mpirun listens on no real network.
namespace_test(
    name = "mpirun_test",
    size = "medium",
    binary = "mpirun_test.sh",
    data = [
        "expect.sh",
        "//examples/cluster:mpirun",
    ],
    tags = ["cpu:2"],
)
