load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cc_proto")

package(default_visibility = ["//engine:internal"])

# The simulation proves that it would notice the loss of a safeguard in each.
exports_files(
    [
        "receive/leg.cc",
        "receive/puller.cc",
        "receive/source.cc",
        "send/outlet.cc",
    ],
    visibility = ["//tests/simulation:__pkg__"],
)

cc_proto(
    name = "messages",
    src = "messages.proto",
)

cc_library(
    name = "io",
    hdrs = [
        "io.h",
        "requests.h",
    ],
    deps = [
        ":messages",
        "//engine/route",
    ],
)

cc_library(
    name = "link",
    srcs = [
        "codec.cc",
        "link.cc",
        "paths.cc",
        "proof.cc",
        "slots.cc",
    ],
    hdrs = [
        "codec.h",
        "context.h",
        "dialer.h",
        "digest.h",
        "link.h",
        "paths.h",
        "proof.h",
        "slots.h",
        "timers.h",
    ],
    deps = [
        ":io",
        "@conda//:crypto",
    ],
)

cc_library(
    name = "send",
    srcs = glob(["send/*.cc"]),
    hdrs = glob(["send/*.h"]),
    deps = [":link"],
)

cc_library(
    name = "receive",
    srcs = glob(["receive/*.cc"]),
    hdrs = glob(["receive/*.h"]),
    deps = [":link"],
)

cc_library(
    name = "protocol",
    srcs = ["node.cc"],
    hdrs = [
        "node.h",
        "parking.h",
    ],
    deps = [
        ":receive",
        ":send",
    ],
)
