load("@rules_cc//cc:defs.bzl", "cc_library")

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
