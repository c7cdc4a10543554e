load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "soak_test",
    size = "large",
    srcs = [
        "player.cc",
        "player.h",
        "round.cc",
        "round.h",
        "soak_test.cc",
    ],
    tags = ["cpu:2"],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//tests/conformance:settings",
        "//tests/support:outcomes",
        "@conda//:absl",
    ],
)
