load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "agent_test",
    size = "medium",
    srcs = [
        "bytes_test.cc",
        "copy_test.cc",
        "instance.cc",
        "instance.h",
        "network_test.cc",
        "pool_test.cc",
        "request_test.cc",
        "strangers_test.cc",
        "streaming_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//base:descriptor",
        "//engine",
        "//engine/protocol:link",
        "//tests/support:cache",
        "//tests/support:contents",
        "//tests/support:held_stream",
        "//tests/support:memory",
        "//tests/support:outcomes",
        "//transport",
        "@conda//:gtest_main",
        "@conda//:json",
    ],
)
