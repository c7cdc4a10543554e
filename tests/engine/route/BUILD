load("@rules_cc//cc:defs.bzl", "cc_test")

package(default_visibility = ["//tools/bundle:__pkg__"])

cc_test(
    name = "property_test",
    srcs = [
        "property_test.cc",
        "random_case.cc",
        "random_case.h",
        "random_pool.cc",
        "random_pool.h",
        "reference.cc",
        "reference.h",
    ],
    tags = ["asan"],
    deps = [
        "//engine/layout:for_model",
        "//engine/layout:report",
        "//engine/route",
        "//tests/kernels:copier",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)

cc_test(
    name = "planner_test",
    size = "small",
    srcs = ["planner_test.cc"],
    tags = ["asan"],
    deps = [
        "//engine/route",
        "//tests/engine/layout:models",
    ],
)
