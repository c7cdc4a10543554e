load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_proto")

package(default_visibility = ["//engine:internal"])

cc_proto(
    name = "frames",
    src = "frames.proto",
)

cc_library(
    name = "transport",
    srcs = [
        "connection.cc",
        "loans.cc",
        "network.cc",
    ],
    hdrs = [
        "connection.h",
        "loans.h",
        "network.h",
    ],
    deps = [
        ":frames",
        "//base:thread_pool",
        "//transport/nccl",
        "//transport/ucx",
        "//transport/ucx:loiterers",
        "@conda//:crypto",
    ],
)
