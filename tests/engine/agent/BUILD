load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tests/hosts:hosts.bzl", "SOFT_ROCE", "guest_test")

cc_library(
    name = "instance",
    testonly = True,
    srcs = ["instance.cc"],
    hdrs = ["instance.h"],
    visibility = ["//tests/store:__pkg__"],
    deps = [
        "//tests/support:cache",
        "//tests/support:contents",
        "//tests/support:outcomes",
    ],
)

cc_test(
    name = "trace_test",
    size = "small",
    srcs = ["trace_test.cc"],
    linkstatic = True,
    deps = [
        ":instance",
        "//base:trace",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "agent_test",
    size = "medium",
    srcs = [
        "addressing_test.cc",
        "bytes_test.cc",
        "copy_test.cc",
        "network_test.cc",
        "operation_test.cc",
        "pool_test.cc",
        "request_test.cc",
        "staging_test.cc",
        "strangers_test.cc",
        "streaming_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":instance",
        "//base:descriptor",
        "//engine",
        "//engine/protocol:link",
        "//tests/support:cache",
        "//tests/support:contents",
        "//tests/support:held_stream",
        "//tests/support:memory",
        "//tests/support:outcomes",
        "//tests/support:ports",
        "//tests/support:usage",
        "//transport",
        "@conda//:gtest_main",
        "@conda//:json",
    ],
)

guest_test(
    name = "addressing_rdma_test",
    args = ["--gtest_filter=Case8*/direct:Case10/*/direct"],
    binary = ":agent_test",
    env = SOFT_ROCE,
)
