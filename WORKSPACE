workspace(name = "kvhaul")

load("//tools/bazel:conda.bzl", "conda_prefix")

# Lets BUILD files use the standard load("@rules_cc//cc:defs.bzl", ...) offline.
local_repository(
    name = "rules_cc",
    path = "tools/bazel/stubs/rules_cc",
)

# UCX, CUDA, NCCL, Abseil, protobuf, GoogleTest and the compiler, as environment.yml pins them.
conda_prefix(
    name = "conda",
    build_file = "//tools/bazel:conda.BUILD",
    path = ".tools/build",
    pins = "//:environment.yml",
)

register_toolchains("@conda//:toolchain")
