load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [
    "//cli:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "command",
    hdrs = ["command.h"],
    deps = [
        ":flag",
        ":json",
        "//engine",
    ],
)

cc_library(
    name = "deployment",
    srcs = ["deployment.cc"],
    hdrs = ["deployment.h"],
    deps = [
        ":flag",
        ":side",
        ":text",
        "//engine",
    ],
)

cc_library(
    name = "flag",
    srcs = ["flag.cc"],
    hdrs = ["flag.h"],
    deps = [
        ":text",
        "//base:status_macros",
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "flag_file",
    srcs = ["flag_file.cc"],
    hdrs = ["flag_file.h"],
    deps = [":flag"],
)

cc_library(
    name = "json",
    hdrs = ["json.h"],
    deps = ["@conda//:json"],
)

cc_library(
    name = "side",
    srcs = ["side.cc"],
    hdrs = ["side.h"],
    deps = [
        ":flag",
        ":text",
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "startup",
    srcs = ["startup.cc"],
    hdrs = ["startup.h"],
    visibility = ["//visibility:private"],
)

cc_library(
    name = "text",
    srcs = ["text.cc"],
    hdrs = ["text.h"],
    deps = [
        "//engine",
        "@conda//:absl",
    ],
)

genrule(
    name = "version",
    srcs = ["//:VERSION"],
    outs = ["version.cc"],
    cmd = """printf '#include "cli/version.h"\\nconst char kvhaul::cli::kVersion[] = "%s";\\n' $$(<$<) >$@""",
)

cc_library(
    name = "main",
    srcs = [
        "main.cc",
        "version.cc",
        "version.h",
    ],
    visibility = ["//:__pkg__"],
    deps = [
        ":command",
        ":startup",
        "//cli/bench",
        "//cli/bench:rank_command",
        "//cli/cancel",
        "//cli/client:commands",
        "//cli/copy",
        "//cli/doctor",
        "//cli/park",
        "//cli/plan",
        "//cli/store:agent_command",
        "@conda//:cli11",
    ],
    alwayslink = True,
)
