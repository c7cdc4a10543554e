load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "pools",
    srcs = [
        "registered_pool.cc",
    ],
    hdrs = [
        "registered_pool.h",
    ],
    deps = [
        "//engine/pool",
        "//engine/protocol:io",
        "//transport/memory:mapping",
        "//transport/ucx",
    ],
)

cc_library(
    name = "live_io",
    srcs = [
        "gpu.cc",
        "live_channel.cc",
        "live_channel.h",
        "live_io.cc",
        "staging.cc",
    ],
    hdrs = [
        "events.h",
        "gpu.h",
        "live_io.h",
        "staging.h",
    ],
    deps = [
        ":pools",
        "//base:trace",
        "//engine/protocol",
        "//kernels:copy_cpu",
        "//kernels:copy_cuda",
        "//transport",
        "@conda//:crypto",
    ],
)

cc_library(
    name = "agent",
    srcs = [
        "agent.cc",
        "board.cc",
        "board.h",
        "handles.h",
        "launcher.cc",
        "ledger.cc",
        "ledger.h",
        "machine.cc",
        "meters.cc",
        "meters.h",
        "peer.cc",
        "publisher.cc",
        "runtime.cc",
        "runtime.h",
        "setup.cc",
        "setup.h",
        "transfer.cc",
    ],
    deps = [
        ":live_io",
        "//base:metrics",
        "//kernels:marks",
    ],
)
