load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cuda_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "rows",
    srcs = [
        "rows.cc",
        "segments.cc",
        "segments.h",
    ],
    deps = [
        ":rows_cpu",
        ":rows_cuda",
        "//engine/cache:slot_table",
        "//engine/pool",
    ],
)

cc_library(
    name = "transcode",
    hdrs = [
        "//kernels/rows:job.h",
        "//kernels/rows:transcode.h",
    ],
    deps = [
        "//kernels:pack",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "rows_cpu",
    srcs = ["//kernels/rows:rows_cpu.cc"],
    hdrs = ["//kernels/rows:rows_cpu.h"],
    deps = [":transcode"],
)

cuda_library(
    name = "rows_cuda",
    srcs = ["//kernels/rows:rows_cuda.cu"],
    hdrs = ["//kernels/rows:rows_cuda.h"],
    deps = [":transcode"],
)
