load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_proto")

package(default_visibility = [
    "//cli:__subpackages__",
    "//tests:__subpackages__",
])

cc_proto(
    name = "questions",
    src = "questions.proto",
)

cc_library(
    name = "room",
    srcs = ["room.cc"],
    hdrs = [
        "live_rows.h",
        "room.h",
        "tool_name.h",
    ],
    deps = [
        "//cli:text",
        "//engine",
    ],
)

cc_library(
    name = "store",
    srcs = ["store.cc"],
    hdrs = [
        "census.h",
        "store.h",
    ],
    deps = [
        ":questions",
        ":room",
        "//cli:deployment",
    ],
)

cc_library(
    name = "http",
    srcs = ["http.cc"],
    hdrs = ["http.h"],
    # It serves three small pages, and optimising the library takes most of a minute.
    copts = ["-O0"],
    deps = [
        "//cli:text",
        "//cli/bench:address",
        "@conda//:httplib",
    ],
)

cc_library(
    name = "agent_command",
    srcs = [
        "agent_command.cc",
        "pages.cc",
        "pages.h",
    ],
    hdrs = ["agent_command.h"],
    deps = [
        ":http",
        ":store",
        "//base:descriptor",
        "//base:metrics",
        "//cli:command",
        "//cli:flag_file",
    ],
)
