load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "cache_test",
    size = "medium",
    srcs = [
        "copy_test.cc",
        "engines_test.cc",
        "shadow.cc",
        "shadow.h",
        "slots_test.cc",
    ],
    tags = [
        "asan",
        "tsan",
    ],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        "//engine",
        "//engine/cache:copy",
        "//tests/kernels:interpreter",
        "//tests/support:contents",
        "//tests/support:dice",
        "//tests/support:memory",
        "//tests/support:numa",
        "//tests/support:outcomes",
        "//transport/memory",
        "@conda//:gtest_main",
    ],
)
