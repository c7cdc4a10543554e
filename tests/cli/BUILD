load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

package(default_visibility = ["//tools/bundle:__pkg__"])

cc_test(
    name = "cli_test",
    size = "small",
    srcs = [
        "advice_test.cc",
        "check_test.cc",
        "input_test.cc",
        "rounds_test.cc",
    ],
    deps = [
        "//cli:side",
        "//cli/bench:address",
        "//cli/bench:check",
        "//cli/bench:forward_pass",
        "//cli/bench:placement",
        "//cli/bench:schedule",
        "//cli/bench:tally",
        "//cli/bench:trace",
        "//cli/copy:cases",
        "//cli/doctor:advice",
        "//engine",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "command_test",
    size = "medium",
    srcs = ["command_test.cc"],
    data = ["//:kvhaul"],
    env = {"KVHAUL_BIN": "$(rootpath //:kvhaul)"},
    deps = [
        ":process",
        "//engine",
        "//tests/support:ports",
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:json",
    ],
)

cc_library(
    name = "process",
    testonly = True,
    hdrs = ["process.h"],
    visibility = ["//tests/store:__pkg__"],
    deps = [
        "@conda//:absl",
        "@conda//:json",
    ],
)
