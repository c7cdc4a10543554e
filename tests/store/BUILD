load("@conda//:prefix.bzl", "PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "store_test",
    size = "medium",
    srcs = ["store_test.cc"],
    data = ["//:kvhaul"],
    env = {"KVHAUL_BIN": "$(rootpath //:kvhaul)"},
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//cli/store:room",
        "//tests/cli:process",
        "//tests/engine/agent:instance",
        "@conda//:gtest_main",
    ],
)

sh_test(
    name = "commands_test",
    size = "medium",
    srcs = ["run_python.sh"],
    args = ["$(rootpath commands_test.py)"],
    data = [
        "commands_test.py",
        "//:kvhaul",
    ],
    env = {
        "KVHAUL_BIN": "$(rootpath //:kvhaul)",
        "PYTHON": PREFIX + "/bin/python",
    },
)
