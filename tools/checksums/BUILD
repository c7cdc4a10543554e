load("@rules_cc//cc:defs.bzl", "cc_binary")

cc_binary(
    name = "checksums",
    srcs = ["checksums.cc"],
    deps = ["//engine"],
)
