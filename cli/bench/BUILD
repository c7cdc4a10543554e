load("@rules_cc//cc:defs.bzl", "cc_library")
load("//tools/bazel:rules.bzl", "cuda_library")

package(default_visibility = [
    "//cli:__subpackages__",
    "//tests:__subpackages__",
])

cc_library(
    name = "bench",
    srcs = ["bench.cc"],
    hdrs = ["bench.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":options",
        ":sides",
        "//cli:command",
    ],
)

cc_library(
    name = "rank_command",
    srcs = ["rank_command.cc"],
    hdrs = ["rank_command.h"],
    visibility = ["//cli:__pkg__"],
    deps = [
        ":orders",
        ":rank",
        ":socket",
        "//cli:command",
    ],
)

cc_library(
    name = "address",
    srcs = ["address.cc"],
    hdrs = ["address.h"],
    visibility = [
        "//cli:__subpackages__",
        "//tests/cli:__pkg__",
    ],
    deps = [
        "//base:descriptor",
        "//base:status_macros",
        "//cli:text",
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "block",
    hdrs = ["block.h"],
    deps = ["//engine"],
)

cc_library(
    name = "ceiling",
    srcs = [
        "ceiling_copy.cc",
        "ceiling_reads.cc",
        "ceiling_sockets.cc",
        "trials.h",
    ],
    hdrs = ["ceiling.h"],
    deps = [
        ":address",
        ":block",
        ":cuda_status",
        ":socket",
        "//base:status_macros",
        "//cli:text",
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "check",
    srcs = ["check.cc"],
    hdrs = ["check.h"],
    deps = [
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "clock",
    hdrs = ["clock.h"],
)

cc_library(
    name = "coordinator",
    srcs = ["coordinator.cc"],
    hdrs = ["coordinator.h"],
    deps = [
        ":job",
        ":link",
        ":rank_process",
        "//base:status_macros",
        "//cli:json",
        "//cli:text",
        "@conda//:absl",
    ],
)

cc_library(
    name = "cuda_handles",
    hdrs = ["cuda_handles.h"],
    visibility = [
        "//cli:__subpackages__",
        "//tests:__subpackages__",
        "//tools/checksums:__pkg__",
    ],
    deps = [
        ":cuda_status",
        "//base:status_macros",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "cuda_status",
    hdrs = ["cuda_status.h"],
    deps = [
        "//cli:text",
        "//engine",
        "@conda//:cudart",
    ],
)

cc_library(
    name = "forward_pass",
    srcs = ["forward_pass.cc"],
    hdrs = ["forward_pass.h"],
    deps = [
        ":clock",
        ":cuda_handles",
        ":model_kernels",
        ":tally",
        "//engine",
    ],
)

cc_library(
    name = "host_memory",
    srcs = ["host_memory.cc"],
    hdrs = ["host_memory.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "host_view",
    srcs = ["host_view.cc"],
    hdrs = ["host_view.h"],
    deps = [
        ":check",
        ":cuda_status",
        "//base:status_macros",
        "//engine",
    ],
)

cc_library(
    name = "job",
    hdrs = ["job.h"],
    deps = [
        ":address",
        ":schedule",
        "//cli:deployment",
        "//engine",
    ],
)

cc_library(
    name = "link",
    srcs = ["link.cc"],
    hdrs = ["link.h"],
    deps = [
        ":block",
        ":job",
        "//base:status_macros",
        "//cli:text",
        "//engine",
    ],
)

cc_library(
    name = "median",
    hdrs = ["median.h"],
)

cuda_library(
    name = "model_kernels",
    srcs = ["model_kernels.cu"],
    hdrs = ["model_kernels.h"],
)

cc_library(
    name = "options",
    srcs = ["options.cc"],
    hdrs = ["options.h"],
    deps = [
        ":address",
        ":host_memory",
        ":job",
        ":trace",
        "//cli:deployment",
        "//cli:flag",
        "@conda//:absl",
    ],
)

cc_library(
    name = "orders",
    hdrs = ["orders.h"],
    deps = [
        ":schedule",
        ":tally",
        "//cli:deployment",
        "//cli:json",
        "//engine",
    ],
)

cc_library(
    name = "placement",
    srcs = ["placement.cc"],
    hdrs = ["placement.h"],
    deps = ["//engine"],
)

cc_library(
    name = "products",
    srcs = ["products.cc"],
    hdrs = ["products.h"],
    deps = [
        ":cuda_handles",
        ":model_kernels",
        "//engine",
    ],
)

cc_library(
    name = "progress_bar",
    hdrs = ["progress_bar.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "rank",
    srcs = ["rank.cc"],
    hdrs = ["rank.h"],
    deps = [
        ":check",
        ":clock",
        ":cuda_status",
        ":forward_pass",
        ":host_view",
        ":median",
        ":orders",
        ":placement",
        ":products",
        "//base:status_macros",
        "//cli:text",
        "//engine",
    ],
)

cc_library(
    name = "rank_process",
    srcs = ["rank_process.cc"],
    hdrs = ["rank_process.h"],
    deps = [
        ":orders",
        ":socket",
        "//cli:json",
        "//cli:text",
        "//engine",
    ],
)

cc_library(
    name = "schedule",
    srcs = ["schedule.cc"],
    hdrs = ["schedule.h"],
    deps = [
        ":placement",
        "//base:status_macros",
        "//cli:deployment",
        "//engine",
        "@conda//:absl",
    ],
)

cc_library(
    name = "sides",
    srcs = [
        "decode_side.cc",
        "prefill_side.cc",
        "steps.h",
    ],
    hdrs = ["sides.h"],
    deps = [
        ":address",
        ":ceiling",
        ":coordinator",
        ":job",
        ":link",
        ":progress_bar",
        ":schedule",
        ":summary",
        ":tally",
        "//cli:command",
        "@conda//:absl",
    ],
)

cc_library(
    name = "socket",
    hdrs = ["socket.h"],
)

cc_library(
    name = "summary",
    srcs = ["summary.cc"],
    hdrs = ["summary.h"],
    deps = [
        ":ceiling",
        ":job",
        ":tally",
        "//cli:command",
        "@conda//:absl",
    ],
)

cc_library(
    name = "tally",
    srcs = ["tally.cc"],
    hdrs = [
        "outcome.h",
        "tally.h",
    ],
    deps = [
        ":median",
        "//engine",
    ],
)

cc_library(
    name = "trace",
    srcs = ["trace.cc"],
    hdrs = ["trace.h"],
    deps = [
        "//base:status_macros",
        "//cli:json",
        "//cli:text",
        "//engine",
        "@conda//:absl",
    ],
)
