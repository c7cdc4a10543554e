load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "models",
    testonly = True,
    hdrs = ["models.h"],
    visibility = ["//tests:__subpackages__"],
    deps = [
        "//engine/layout:for_model",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "layout_test",
    size = "small",
    srcs = [
        "formats_test.cc",
        "refusals_test.cc",
    ],
    tags = ["asan"],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":models",
        "//engine:status",
        "//engine/layout",
        "//engine/layout:report",
        "@conda//:json",
    ],
)
