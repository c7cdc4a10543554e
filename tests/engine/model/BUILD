load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "model_test",
    size = "small",
    srcs = [
        "config_test.cc",
        "load_test.cc",
    ],
    tags = ["asan"],
    deps = [
        "//engine:headers",
        "//engine/model",
        "@conda//:absl",
        "@conda//:gtest_main",
    ],
)
