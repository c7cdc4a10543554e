load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "machine_test",
    size = "small",
    srcs = ["machine_test.cc"],
    deps = [
        "//transport/ucx:address",
        "//transport/ucx:devices",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "network_test",
    size = "small",
    srcs = ["network_test.cc"],
    tags = [
        "asan",
        "tsan",
    ],
    deps = [
        "//transport",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "sanitizers_test",
    size = "small",
    srcs = ["sanitizers_test.cc"],
    linkopts = ["-ldl"],
    tags = [
        "asan",
        "tsan",
    ],
    deps = ["@conda//:gtest_main"],
)
