load("@rules_cc//cc:defs.bzl", "cc_library")

package(default_visibility = [
    "//engine:internal",
    "//transport:__subpackages__",
])

cc_library(
    name = "nccl",
    srcs = [
        "library.cc",
        "pipe.cc",
    ],
    hdrs = [
        "library.h",
        "pipe.h",
    ],
    deps = [
        "//transport/memory",
        "@conda//:nccl_headers",
    ],
)
