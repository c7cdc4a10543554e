load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = ["//engine:internal"])

cc_library(
    name = "pool",
    srcs = [
        "local_routes.cc",
        "pool.cc",
        "pool_memory.cc",
    ],
    hdrs = [
        "local_routes.h",
        "pool_body.h",
        "pool_memory.h",
    ],
    deps = [
        "//engine/layout:report",
        "//engine/route",
        "//kernels:pack",
        "//transport/memory",
    ],
)
