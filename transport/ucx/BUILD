load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [
    "//engine:internal",
    "//transport:__subpackages__",
])

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    deps = [
        "//base:descriptor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "loiterers",
    srcs = ["loiterers.cc"],
    hdrs = ["loiterers.h"],
    deps = [
        ":address",
        "//base:descriptor",
        "@conda//:absl",
    ],
)

cc_library(
    name = "devices",
    srcs = ["devices.cc"],
    hdrs = ["devices.h"],
    deps = [
        "//transport/memory",
        "@conda//:absl",
        "@conda//:cudart",
        "@conda//:ucx",
    ],
)

cc_library(
    name = "ucx",
    srcs = [
        "async_pause.h",
        "context.cc",
        "endpoint.cc",
        "shortcut.cc",
        "worker.cc",
    ],
    hdrs = [
        "context.h",
        "endpoint.h",
        "shortcut.h",
        "worker.h",
    ],
    deps = [
        ":address",
        ":devices",
        "//transport/memory",
        "//transport/memory:mapping",
    ],
)
