load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "cancel",
    srcs = ["cancel.cc"],
    hdrs = ["cancel.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        "//cli:command",
        "//cli:side",
        "//cli/bench:clock",
        "//cli/bench:median",
        "//cli/bench:placement",
        "//cli/bench:rank_process",
        "//engine",
    ],
)
