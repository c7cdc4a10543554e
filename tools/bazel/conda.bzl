"""Exposes the conda prefix (compiler, CUDA, libraries) as a Bazel repository."""

_INCLUDES = [
    "CLI",
    "absl",
    "gmock",
    "google",
    "gtest",
    "httplib.h",
    "infiniband",
    "nccl.h",
    "nlohmann",
    "openssl",
    "prometheus",
    "rdma",
    "ucm",
    "ucp",
    "ucs",
    "uct",
    "utf8_range.h",
    "utf8_validity.h",
]

def _conda_prefix_impl(rctx):
    rctx.read(rctx.attr.pins)  # Refetch whenever the pins change.
    prefix = rctx.workspace_root.get_child(rctx.attr.path)
    if not prefix.get_child("conda-meta").exists:
        fail("No conda environment at %s. Build with ./bazelw, which creates it." % prefix)
    prefix = prefix.realpath
    for name in _INCLUDES:
        rctx.symlink(prefix.get_child("include", name), "include/" + name)
    rctx.symlink(prefix.get_child("targets/x86_64-linux/include"), "cuda/include")
    rctx.symlink(prefix.get_child("lib/python3.12/site-packages/nanobind"), "nanobind")
    absl = sorted([
        "-l" + f.basename[len("lib"):-len(".so")]
        for f in prefix.get_child("lib").readdir()
        if f.basename.startswith("libabsl_") and f.basename.endswith(".so")
    ])
    rctx.file("prefix.bzl", "PREFIX = %r\nABSL_LIBS = %r\n" % (str(prefix), absl))
    rctx.symlink(rctx.attr.build_file, "BUILD")

conda_prefix = repository_rule(
    implementation = _conda_prefix_impl,
    attrs = {
        "build_file": attr.label(mandatory = True),
        "pins": attr.label(mandatory = True),
        "path": attr.string(mandatory = True),
    },
    local = True,
)
