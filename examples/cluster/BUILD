load("@rules_cc//cc:defs.bzl", "cc_binary", "cc_library")

package(default_visibility = ["//tests/cluster:__pkg__"])

[
    sh_binary(
        name = launcher,
        srcs = [launcher + ".sh"],
        data = [
            "common.sh",
            ":replay",
            "//:kvhaul",
        ],
        env = {"BIN": "."},
    )
    for launcher in [
        "mpirun",
        "namespaces",
    ]
]

cc_binary(
    name = "replay",
    srcs = [
        "main.cc",
        "messages.h",
        "router.cc",
        "router.h",
        "trace.cc",
        "trace.h",
        "worker.cc",
        "worker.h",
    ],
    deps = [
        ":contents",
        "//engine",
        "@conda//:absl",
        "@conda//:cli11",
        "@conda//:json",
    ],
)

cc_library(
    name = "contents",
    srcs = ["contents.cc"],
    hdrs = ["contents.h"],
    deps = ["//engine"],
)
