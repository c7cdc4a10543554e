load("@rules_cc//cc:defs.bzl", "cc_binary")

# build_hook.py puts it into the wheel.
cc_binary(
    name = "_native.so",
    srcs = glob(["native/*"]),
    copts = [
        "-Os",
        "-fvisibility=hidden",
    ],
    linkshared = True,
    deps = [
        "//tools/package:sdk",
        "@conda//:nanobind",
    ],
)
