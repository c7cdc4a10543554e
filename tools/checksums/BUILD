load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "cuda_library")

cc_binary(
    name = "checksums",
    srcs = [
        "checksums.cc",
        "contents.cc",
        "contents.h",
        "sender.cc",
        "sender.h",
        "workload.cc",
        "workload.h",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":compare",
        "//base:descriptor",
        "//cli/bench:cuda_handles",
        "//engine",
        "@conda//:absl",
    ],
)

cuda_library(
    name = "compare",
    srcs = ["compare.cu"],
    hdrs = ["compare.h"],
)
