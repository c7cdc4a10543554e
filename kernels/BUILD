load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cuda_library")

package(default_visibility = [
    "//engine:internal",
    "//kernels:__subpackages__",
])

cc_library(
    name = "box",
    srcs = [
        "box.cc",
        "nest.cc",
        "strips.cc",
    ],
    hdrs = [
        "box.h",
        "checksum.h",
        "nest.h",
        "strips.h",
    ],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "copy_cpu",
    srcs = [
        "batches_cpu.h",
        "copy_cpu.cc",
        "line_sums_cpu.h",
        "method_cpu.cc",
        "runs_cpu.h",
        "slot_cpu.h",
        "strips_cpu.h",
        "summing_movers_cpu.h",
        "sums_cpu.h",
    ],
    hdrs = [
        "copy_cpu.h",
        "lines_cpu.h",
        "method_cpu.h",
    ],
    deps = [":box"],
)

cc_library(
    name = "pack",
    srcs = ["pack.cc"],
    hdrs = [
        "launch.h",
        "lookup.h",
        "pack.h",
    ],
    deps = [":box"],
)

cuda_library(
    name = "copy_cuda",
    srcs = ["copy_cuda.cu"],
    hdrs = ["copy_cuda.h"],
    deps = [":pack"],
)

cc_library(
    name = "copy_engine",
    srcs = ["copy_engine.cc"],
    hdrs = ["copy_engine.h"],
    deps = [
        ":box",
        "@conda//:cudart",
    ],
)

cuda_library(
    name = "marks",
    srcs = ["marks.cu"],
    hdrs = ["marks.h"],
)
