load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tests/hosts:hosts.bzl", "guest_test")

package(default_testonly = True)

cc_test(
    name = "conformance_test",
    size = "medium",
    srcs = [
        "conformance_test.cc",
        "main.cc",
        "path_choice_test.cc",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":prefill",
        ":rig",
        "//tests/support:held_stream",
    ],
)

guest_test(
    name = "conformance_rdma_test",
    args = ["--gtest_filter=Rdma*"],
    binary = ":conformance_test",
    env = {"KVHAUL_RDMA_HOST": "10.77.0.1"},
)

cc_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = ["rig.h"],
    deps = [
        ":prefill",
        "//tests/support:cache",
        "//tests/support:outcomes",
    ],
)

cc_library(
    name = "prefill",
    srcs = [
        "prefill.cc",
        "prefill_child.cc",
    ],
    hdrs = [
        "commands.h",
        "prefill.h",
        "prefill_child.h",
    ],
    deps = [
        "//base:descriptor",
        "//tests/support:cache",
        "//tests/support:contents",
        "//tests/support:held_stream",
        "//tests/support:outcomes",
    ],
)
