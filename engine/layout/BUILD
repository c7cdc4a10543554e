load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "layout",
    srcs = [
        "dtype.cc",
        "placement.cc",
        "sizes.cc",
        "validate.cc",
    ],
    hdrs = [
        "placement.h",
        "rows.h",
        "sizes.h",
        "validate.h",
    ],
    # At -O2, GCC does not vectorise a loop of unknown length, such as the check of a page table.
    copts = ["-O3"],
    deps = [
        "//engine:limits",
        "//engine:status",
    ],
)

cc_library(
    name = "for_model",
    srcs = [
        "attention_fields.cc",
        "attention_fields.h",
        "for_model.cc",
        "formats.cc",
        "formats.h",
        "sharding.cc",
        "sharding.h",
    ],
    deps = [":layout"],
)

cc_library(
    name = "report",
    srcs = ["report.cc"],
    hdrs = ["report.h"],
    deps = [
        ":layout",
        "@conda//:json",
    ],
)
