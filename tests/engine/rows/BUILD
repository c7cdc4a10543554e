load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "rows_test",
    size = "small",
    srcs = [
        "reference.cc",
        "reference.h",
        "rig.h",
        "rows_test.cc",
    ],
    tags = ["asan"],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//engine/layout:for_model",
        "//engine/rows",
        "//kernels/rows:rows_cpu",
        "//tests/support:dice",
        "@conda//:cudart",
        "@conda//:gtest_main",
    ],
)
