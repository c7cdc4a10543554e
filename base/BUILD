load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//:__subpackages__"])

cc_library(
    name = "status_macros",
    hdrs = ["status_macros.h"],
)

cc_library(
    name = "descriptor",
    hdrs = ["descriptor.h"],
)

cc_library(
    name = "thread_pool",
    hdrs = ["thread_pool.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "trace",
    hdrs = ["trace.h"],
    linkopts = ["-ldl"],
    deps = ["@conda//:cudart"],
)

cc_library(
    name = "metrics",
    hdrs = ["metrics.h"],
    deps = ["@conda//:prometheus"],
)
