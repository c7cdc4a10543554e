"""Links a cc_library, whole, into one shared library that shows only the symbols of a script."""

load("@conda//:prefix.bzl", "PREFIX")

def _shared_library_impl(ctx):
    inputs = ctx.attr.library[CcInfo].linking_context.linker_inputs.to_list()
    archives = [library.pic_static_library for each in inputs for library in each.libraries]
    args = ctx.actions.args()
    args.add_all(["-shared", "-o", ctx.outputs.out, "-Wl,-soname," + ctx.outputs.out.basename])
    args.add_all(["-Wl,--gc-sections,--as-needed,-z,defs,-z,relro,-z,now", "-pthread"])
    args.add(ctx.file.version_script, format = "-Wl,--version-script=%s")
    args.add_all(["-Wl,--whole-archive"] + archives + ["-Wl,--no-whole-archive"])
    args.add_all([PREFIX + "/lib/" + name for name in ctx.attr.embed])
    args.add_all(["-L" + PREFIX + "/lib", "-Wl,-rpath," + PREFIX + "/lib"])
    args.add_all([flag for each in inputs for flag in each.user_link_flags])
    ctx.actions.run(
        executable = PREFIX + "/bin/x86_64-conda-linux-gnu-g++",
        arguments = [args],
        inputs = archives + [ctx.file.version_script],
        outputs = [ctx.outputs.out],
        mnemonic = "SharedLink",
    )

shared_library = rule(
    implementation = _shared_library_impl,
    attrs = {
        "embed": attr.string_list(doc = "Archives of the conda prefix, to use in place of its .so."),
        "library": attr.label(mandatory = True, providers = [CcInfo]),
        "out": attr.output(mandatory = True),
        "version_script": attr.label(mandatory = True, allow_single_file = True),
    },
)
