load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//visibility:private"])

# Model::FromConfig and Model::Load.
cc_library(
    name = "model",
    srcs = ["load.cc"],
    visibility = ["//engine:internal"],
    deps = [
        ":config",
        ":derive",
        "//base:status_macros",
        "//engine:headers",
        "//engine:status",
        "@conda//:absl",
    ],
)

cc_library(
    name = "derive",
    srcs = [
        "derive.cc",
        "keys.h",
        "layer_kinds.cc",
        "layer_kinds.h",
        "shapes.cc",
        "shapes.h",
        "telltales.cc",
        "telltales.h",
    ],
    hdrs = ["derive.h"],
    deps = [
        ":config",
        "//base:status_macros",
        "//engine:headers",
        "//engine:limits",
        "//engine:status",
        "@conda//:absl",
    ],
)

cc_library(
    name = "config",
    srcs = ["config.cc"],
    hdrs = ["config.h"],
    deps = [
        "//base:status_macros",
        "//engine:limits",
        "//engine:status",
        "@conda//:absl",
        "@conda//:json",
    ],
)
