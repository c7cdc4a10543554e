load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "rows",
    srcs = [
        "rows.cc",
        "segments.cc",
        "segments.h",
    ],
    deps = [
        "//engine/cache:slot_table",
        "//engine/pool",
        "//kernels/rows:rows_cpu",
        "//kernels/rows:rows_cuda",
    ],
)
