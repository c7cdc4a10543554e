load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [":internal"])

package_group(
    name = "internal",
    packages = [
        "//engine/...",
        "//tests/...",
    ],
)

# The public SDK.
cc_library(
    name = "engine",
    visibility = ["//visibility:public"],
    deps = [
        ":headers",
        ":status",
        "//engine/agent",
        "//engine/cache:copy",
        "//engine/cache:mirror",
        "//engine/cache:slots",
        "//engine/layout:for_model",
        "//engine/layout:report",
        "//engine/model",
        "//engine/route",
        "//engine/rows",
    ],
)

cc_library(
    name = "headers",
    hdrs = glob(["include/kvhaul/*.h"]),
    strip_include_prefix = "include",
    visibility = [
        ":internal",
        "//tools/package:__pkg__",
    ],
)

filegroup(
    name = "header_files",
    srcs = glob(["include/kvhaul/*.h"]),
    visibility = ["//:__pkg__"],
)

cc_library(
    name = "limits",
    hdrs = ["limits.h"],
)

cc_library(
    name = "status",
    srcs = ["status.cc"],
    hdrs = ["status.h"],
    deps = [
        ":headers",
        "//base:status_macros",
        "@conda//:absl",
    ],
)
