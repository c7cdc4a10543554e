load("@rules_cc//cc:defs.bzl", "cc_test")

cc_test(
    name = "fuzz_test",
    size = "medium",
    srcs = [
        "files_test.cc",
        "fuzzer.cc",
        "fuzzer.h",
        "layouts_test.cc",
    ],
    args = select({
        "//tools/sanitizers:on": ["--cases=3000"],
        "//conditions:default": [],
    }),
    tags = ["asan"],
    deps = [
        "//cli/bench:trace",
        "//engine",
        "//tests/engine/layout:models",
        "//tests/support:dice",
        "@conda//:absl",
        "@conda//:gtest",
        "@conda//:json",
    ],
)
