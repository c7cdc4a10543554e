load("@rules_cc//cc:defs.bzl", "cc_test")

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
    srcs = [
        "command_test.cc",
        "process.h",
    ],
    data = ["//:kvhaul"],
    env = {"KVHAUL_BIN": "$(rootpath //:kvhaul)"},
    deps = [
        "//engine",
        "@conda//:absl",
        "@conda//:gtest_main",
        "@conda//:json",
    ],
)
