load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cuda_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "transcode",
    hdrs = [
        "job.h",
        "transcode.h",
    ],
    deps = [
        "//kernels:pack",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "rows_cpu",
    srcs = ["rows_cpu.cc"],
    hdrs = ["rows_cpu.h"],
    deps = [":transcode"],
)

cuda_library(
    name = "rows_cuda",
    srcs = ["rows_cuda.cu"],
    hdrs = ["rows_cuda.h"],
    deps = [":transcode"],
)
