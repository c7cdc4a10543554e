load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")
load("//tools/bazel:shared_library.bzl", "shared_library")

package(default_visibility = [
    "//:__pkg__",
    "//python:__pkg__",
    "//tools/bundle:__pkg__",
])

exports_files([
    "allow_old_verbs.py",
    "forget_prefix.py",
    "pack.sh",
])

filegroup(
    name = "metadata",
    srcs = [
        "kvhaul.pc",
        "kvhaulConfig.cmake",
        "kvhaulConfigVersion.cmake",
        "ucx.conf",
    ],
)

# protobuf's symbols carry no version, so another copy in the process would take the place of ours.
shared_library(
    name = "link",
    out = "libkvhaul.so",
    embed = [
        "libprotobuf.a",
        "libutf8_validity.a",
    ],
    library = "//engine",
    version_script = "exports.map",
)

cc_binary(
    name = "libold_verbs-kvhaul.so",
    srcs = ["old_verbs.cc"],
    linkshared = True,
    deps = ["@conda//:verbs_headers"],
)

cc_library(
    name = "sdk",
    srcs = ["libkvhaul.so"],
    deps = ["//engine:headers"],
)
