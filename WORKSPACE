workspace(name = "kvhaul")

load("//tools/bazel:conda.bzl", "conda_prefix")
load("//tools/bazel:python.bzl", "python_headers")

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

python_headers(
    name = "python",
    default = ".tools/build/bin/python",
)

register_toolchains("@conda//:toolchain")
