load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "route",
    srcs = [
        "agreement.cc",
        "backlog.cc",
        "binding.cc",
        "plan.cc",
        "planner.cc",
    ],
    hdrs = [
        "agreement.h",
        "backlog.h",
        "binding.h",
        "frontier.h",
        "planner.h",
        "route.h",
    ],
    deps = [
        "//engine/layout",
        "//kernels:box",
    ],
)
