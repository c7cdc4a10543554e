load("@rules_cc//cc:defs.bzl", "cc_library")
load(":precompile.bzl", "precompiled_header")

exports_files(["precompiled.h"])

config_setting(
    name = "on",
    define_values = {"sanitizer": "true"},
    visibility = ["//tests:__subpackages__"],
)

sh_binary(
    name = "with_options",
    srcs = ["with_options.sh"],
    data = [
        "lsan_suppressions.txt",
        "tsan_suppressions.txt",
    ],
)

precompiled_header(
    name = "precompiled",
    src = select({
        ":on": "common_headers.h",
        "//conditions:default": None,
    }),
    visibility = ["@conda//:__pkg__"],
)

cc_library(
    name = "read_process",
    srcs = ["read_process.cc"],
    linkopts = ["-ldl"],
    visibility = ["//visibility:public"],
    alwayslink = True,
)
