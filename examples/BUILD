load("@rules_cc//cc:defs.bzl", "cc_binary")

package(default_visibility = [
    "//tests:__subpackages__",
    "//tools/bundle:__pkg__",
])

exports_files(["hello_transfer.cc"])

cc_binary(
    name = "hello_transfer",
    srcs = ["hello_transfer.cc"],
    deps = ["//engine"],
)

cc_binary(
    name = "custom_layout",
    srcs = ["custom_layout.cc"],
    deps = ["//engine"],
)

cc_binary(
    name = "offload",
    srcs = ["offload.cc"],
    deps = [
        "//engine",
        "@conda//:cudart",
    ],
)
