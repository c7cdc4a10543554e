load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")

cc_library(
    name = "copier",
    testonly = True,
    srcs = ["copier.cc"],
    hdrs = ["copier.h"],
    visibility = ["//tests/engine/route:__pkg__"],
    deps = [
        "//engine:headers",
        "//kernels:copy_cpu",
        "//kernels:copy_cuda",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "interpreter",
    testonly = True,
    srcs = ["interpreter.cc"],
    hdrs = ["interpreter.h"],
    visibility = ["//tests/engine/cache:__pkg__"],
    deps = [
        "//kernels:pack",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "kernels_test",
    srcs = [
        "checksum_test.cc",
        "kernels_test.cc",
        "method_test.cc",
        "scenario.cc",
        "scenario.h",
    ],
    tags = ["asan"],
    visibility = ["//tools/bundle:__pkg__"],
    deps = [
        ":copier",
        ":interpreter",
        "//kernels:box",
        "//kernels:copy_cpu",
        "//kernels:copy_cuda",
        "//kernels:pack",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
