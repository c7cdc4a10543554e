load("@rules_cc//cc:defs.bzl", "cc_library")

package(
    default_testonly = True,
    default_visibility = ["//tests:__subpackages__"],
)

cc_library(
    name = "cache",
    srcs = ["cache.cc"],
    hdrs = ["cache.h"],
    deps = [
        ":contents",
        ":memory",
        "//engine",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "contents",
    srcs = ["contents.cc"],
    hdrs = ["contents.h"],
    deps = ["//engine"],
)

cc_library(
    name = "held_stream",
    srcs = ["held_stream.cc"],
    hdrs = ["held_stream.h"],
    deps = [
        ":cache",
        ":memory",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "memory",
    srcs = ["memory.cc"],
    hdrs = ["memory.h"],
    deps = [
        "//engine",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "outcomes",
    hdrs = ["outcomes.h"],
    deps = [
        "//engine",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "usage",
    srcs = ["usage.cc"],
    hdrs = ["usage.h"],
)

cc_library(
    name = "dice",
    hdrs = ["dice.h"],
)

cc_library(
    name = "numa",
    hdrs = ["numa.h"],
    deps = ["@conda//:gtest"],
)

cc_library(
    name = "ports",
    hdrs = ["ports.h"],
    deps = ["//base:descriptor"],
)
