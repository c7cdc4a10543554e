load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "safetensors",
    srcs = ["safetensors.cc"],
    hdrs = ["safetensors.h"],
    deps = [
        "//cli:text",
        "@conda//:json",
    ],
)

cc_library(
    name = "client",
    srcs = [
        "client.cc",
        "request_file.cc",
        "request_file.h",
    ],
    hdrs = ["client.h"],
    deps = [
        ":safetensors",
        "//cli:deployment",
        "//cli/bench:address",
        "//cli/store:questions",
        "//cli/store:room",
    ],
)

cc_library(
    name = "commands",
    srcs = ["commands.cc"],
    hdrs = ["commands.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":client",
        "//cli:command",
    ],
)
