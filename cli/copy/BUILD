load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "copy",
    srcs = ["copy.cc"],
    hdrs = ["copy.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":cases",
        ":rig",
        "//cli:command",
        "//cli/bench:host_memory",
        "//cli/bench:progress_bar",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cases",
    srcs = ["cases.cc"],
    hdrs = ["cases.h"],
    visibility = ["//tests/cli:__pkg__"],
    deps = [
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "rig",
    srcs = ["rig.cc"],
    hdrs = ["rig.h"],
    deps = [
        ":cases",
        ":timing",
        "//cli/bench:block",
        "//cli/bench:check",
        "//cli/bench:cuda_handles",
        "//cli/bench:host_view",
        "//cli/bench:placement",
        "//engine",
    ],
)

cc_library(
    name = "timing",
    srcs = ["timing.cc"],
    hdrs = ["timing.h"],
    deps = [
        "//base:status_macros",
        "//cli/bench:cuda_handles",
        "//cli/bench:median",
        "//engine",
        "@conda//:absl",
    ],
)
