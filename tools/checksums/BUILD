load("@rules_cc//cc:defs.bzl", "cc_binary")
load("//tools/bazel:rules.bzl", "cuda_library")

cc_binary(
    name = "checksums",
    srcs = [
        "checksums.cc",
        "contents.cc",
        "contents.h",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":compare",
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
