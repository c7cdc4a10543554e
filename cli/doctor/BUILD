load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [
    "//cli:__pkg__",
    "//tests/cli:__subpackages__",
])

cc_library(
    name = "doctor",
    srcs = ["doctor.cc"],
    hdrs = ["doctor.h"],
    deps = [
        ":advice",
        "//cli:command",
        "//cli/bench:address",
    ],
)

cc_library(
    name = "advice",
    srcs = ["advice.cc"],
    hdrs = ["advice.h"],
    deps = [
        "//cli:text",
        "//engine",
    ],
)
