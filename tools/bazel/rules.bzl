"""cuda_library and cc_proto, built with the conda prefix's nvcc and protoc."""

load("@conda//:prefix.bzl", "PREFIX")
load("@rules_cc//cc:defs.bzl", "cc_library")

_GENCODE = [
    "-gencode=arch=compute_80,code=sm_80",
    "-gencode=arch=compute_90,code=sm_90",
    "-gencode=arch=compute_100,code=[sm_100,compute_100]",
]

def _cuda_objects_impl(ctx):
    cc = cc_common.merge_cc_infos(cc_infos = [d[CcInfo] for d in ctx.attr.deps]).compilation_context
    objects = []
    for src in ctx.files.srcs:
        obj = ctx.actions.declare_file("_objs/%s/%s.pic.o" % (ctx.label.name, src.basename))
        args = ctx.actions.args()
        args.add("-ccbin", PREFIX + "/bin/x86_64-conda-linux-gnu-g++")
        args.add_all(["-std=c++20", "-O2", "-Xcompiler=-fPIC", "-I."] + _GENCODE)
        args.add_all(["-DNDEBUG", "-lineinfo", "--Werror=all-warnings", "--expt-relaxed-constexpr"])
        args.add_all(cc.defines, format_each = "-D%s")
        args.add_all(depset(transitive = [cc.includes, cc.quote_includes]), format_each = "-I%s")
        args.add_all(cc.system_includes, before_each = "-isystem")
        args.add_all(["-c", src, "-o", obj])
        ctx.actions.run(
            executable = PREFIX + "/bin/nvcc",
            arguments = [args],
            inputs = depset([src] + ctx.files.hdrs, transitive = [cc.headers]),
            outputs = [obj],
            env = {"PATH": "/usr/bin:/bin"},
            mnemonic = "CudaCompile",
        )
        objects.append(obj)
    return [DefaultInfo(files = depset(objects))]

_cuda_objects = rule(
    implementation = _cuda_objects_impl,
    attrs = {
        "deps": attr.label_list(providers = [CcInfo]),
        "hdrs": attr.label_list(allow_files = True),
        "srcs": attr.label_list(allow_files = [".cu"]),
    },
)

def cuda_library(name, srcs, hdrs = [], deps = [], **kwargs):
    """A cc_library whose sources are CUDA C++."""
    deps = deps + ["@conda//:cudart"]
    _cuda_objects(name = name + "_objects", srcs = srcs, hdrs = hdrs, deps = deps)
    cc_library(name = name, srcs = [name + "_objects"], hdrs = hdrs, deps = deps, linkstatic = True, **kwargs)

def cc_proto(name, src, **kwargs):
    """A cc_library of the messages in one .proto file."""
    stem = src.removesuffix(".proto")
    native.genrule(
        name = name + "_gen",
        srcs = [src],
        outs = [stem + ".pb.cc", stem + ".pb.h"],
        cmd = PREFIX + "/bin/protoc -I. --cpp_out=$(GENDIR) $<",
    )
    cc_library(name = name, srcs = [stem + ".pb.cc"], hdrs = [stem + ".pb.h"], deps = ["@conda//:protobuf"], **kwargs)
