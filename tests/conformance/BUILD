load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load("//tests/hosts:hosts.bzl", "SOFT_ROCE", "guest_test")

package(default_testonly = True)

cc_test(
    name = "conformance_test",
    size = "large",
    srcs = [
        "aborts_test.cc",
        "addressing_test.cc",
        "conformance_test.cc",
        "damage_test.cc",
        "gpu_memory_test.cc",
        "load_test.cc",
        "lost_peers_test.cc",
        "path_choice_test.cc",
        "streaming_test.cc",
        "streams_without_gpu.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":damage",
        ":original",
        ":rig",
        "//tests/support:held_stream",
    ],
)

guest_test(
    name = "conformance_rdma_test",
    timeout = "eternal",
    args = ["--gtest_filter=Rdma*"],
    binary = ":conformance_test",
    env = SOFT_ROCE,
)

cc_library(
    name = "rig",
    srcs = [
        "child.cc",
        "huge_pool.cc",
        "ipc_mappings.cc",
        "main.cc",
        "rig.cc",
    ],
    hdrs = [
        "child.h",
        "huge_pool.h",
        "ipc_mappings.h",
        "rig.h",
    ],
    visibility = ["//tests/hosts:__pkg__"],
    deps = [
        ":damage",
        ":original",
        ":settings",
        "//tests/support:held_stream",
        "//tests/support:outcomes",
    ],
)

cc_library(
    name = "settings",
    srcs = ["settings.cc"],
    hdrs = [
        "commands.h",
        "settings.h",
    ],
    visibility = ["//tests/soak:__pkg__"],
    deps = [
        ":process",
        "//tests/support:cache",
        "//tests/support:contents",
        "//tests/support:ports",
        "//tests/support:usage",
    ],
)

cc_library(
    name = "process",
    srcs = ["process.cc"],
    hdrs = ["process.h"],
    deps = [
        "//base:descriptor",
        "//tests/support:outcomes",
    ],
)

cc_library(
    name = "damage",
    srcs = ["damage.cc"],
    hdrs = ["damage.h"],
    deps = [
        ":original",
        "//tests/support:memory",
        "//tests/support:usage",
        "//transport:frames",
        "@conda//:ucx",
    ],
)

cc_library(
    name = "original",
    hdrs = ["original.h"],
    linkopts = ["-ldl"],
)
