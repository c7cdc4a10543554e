"""A precompiled header for the sanitizer builds. What ships is never compiled with it."""

load("@conda//:prefix.bzl", "PREFIX")

def _precompiled_header_impl(ctx):
    if not ctx.file.src:
        return [CcInfo()]
    precompiled = ctx.actions.declare_file(ctx.label.name + ".h.gch")
    args = ctx.actions.args()
    args.add_all(["-std=c++20", "-fPIC", "-fstack-protector", "-DNDEBUG"])
    args.add("-isystem", PREFIX + "/include")
    args.add_all([flag for flag in ctx.fragments.cpp.copts if not flag.startswith("-include")])
    args.add_all(["-xc++-header", ctx.file.src, "-o", precompiled])
    ctx.actions.run(
        executable = PREFIX + "/bin/x86_64-conda-linux-gnu-g++",
        arguments = [args],
        inputs = [ctx.file.src, ctx.file._pins],
        outputs = [precompiled],
        mnemonic = "CppPrecompile",
    )
    return [CcInfo(compilation_context = cc_common.create_compilation_context(
        headers = depset([precompiled]),
        quote_includes = depset([precompiled.dirname]),
    ))]

precompiled_header = rule(
    implementation = _precompiled_header_impl,
    attrs = {
        "src": attr.label(allow_single_file = [".h"]),
        "_pins": attr.label(default = "//:environment.yml", allow_single_file = True),
    },
    fragments = ["cpp"],
)
