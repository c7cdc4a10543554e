load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_proto")

package(default_visibility = [
    "//engine:internal",
    "//transport:__subpackages__",
])

cc_library(
    name = "memory",
    srcs = [
        "allocation.cc",
        "bus.cc",
        "cuda.cc",
    ],
    hdrs = [
        "allocation.h",
        "bus.h",
        "cuda.h",
    ],
    linkopts = ["-ldl"],
    deps = [
        "//base:descriptor",
        "//base:status_macros",
        "@conda//:absl",
        "@conda//:cudart",
    ],
)

cc_proto(
    name = "sharing",
    src = "sharing.proto",
)

cc_library(
    name = "mapping",
    srcs = [
        "export.cc",
        "mapping.cc",
    ],
    hdrs = [
        "export.h",
        "mapping.h",
    ],
    deps = [
        ":memory",
        ":sharing",
    ],
)
