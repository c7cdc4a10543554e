load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "plan",
    srcs = ["plan.cc"],
    hdrs = ["plan.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":picture",
        "//cli:command",
        "//cli:deployment",
    ],
)

cc_library(
    name = "picture",
    srcs = ["picture.cc"],
    hdrs = ["picture.h"],
    deps = [
        "//cli:text",
        "//engine",
        "@conda//:absl",
    ],
)
