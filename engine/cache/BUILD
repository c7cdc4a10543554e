load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "slot_table",
    srcs = ["slot_table.cc"],
    hdrs = ["slot_table.h"],
    deps = ["//engine/pool"],
)

cc_library(
    name = "copy",
    srcs = [
        "copy.cc",
        "jobs.cc",
        "move.cc",
        "runner.cc",
    ],
    hdrs = [
        "jobs.h",
        "move.h",
        "runner.h",
    ],
    deps = [
        ":slot_table",
        "//kernels:copy_cpu",
        "//kernels:copy_cuda",
        "//kernels:copy_engine",
    ],
)

cc_library(
    name = "free_list",
    srcs = ["free_list.cc"],
    hdrs = ["free_list.h"],
    deps = ["//engine:status"],
)

cc_library(
    name = "slots",
    srcs = [
        "request_table.cc",
        "slot_allocator.cc",
        "state_slots.cc",
    ],
    deps = [
        ":copy",
        ":free_list",
    ],
)

cc_library(
    name = "mirror",
    srcs = [
        "host_room.cc",
        "host_room.h",
        "mirror.cc",
        "progress.cc",
        "progress.h",
        "relay.cc",
        "relay.h",
    ],
    deps = [
        ":copy",
        ":free_list",
    ],
)
