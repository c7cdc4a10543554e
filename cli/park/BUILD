load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "park",
    srcs = [
        "agent_process.cc",
        "agent_process.h",
        "park.cc",
    ],
    hdrs = ["park.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        "//base:descriptor",
        "//cli:command",
        "//cli:side",
        "//cli/bench:ceiling",
        "//cli/bench:clock",
        "//cli/bench:host_view",
        "//cli/bench:median",
        "//cli/bench:placement",
        "//engine",
    ],
)
