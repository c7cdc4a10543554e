"""For another Bazel project: builds kvhaul's package, and offers it as a cc_library.

kvhaul is built apart, by its own pinned Bazel and compiler, so the project's versions of Abseil,
protobuf and CUDA do not matter. The rule needs a WORKSPACE, and Bazel 7.1 or later.
"""

_BUILD = """
cc_library(
    name = "kvhaul",
    hdrs = glob(["include/kvhaul/*.h"]),
    includes = ["include"],
    additional_linker_inputs = ["lib/libkvhaul.so"],
    linkopts = ["$(execpath lib/libkvhaul.so)", "-Wl,-rpath,{lib}"],
    visibility = ["//visibility:public"],
)

exports_files(["bin/kvhaul"])
"""

def _watch_sources(rctx, source):
    """Without this, Bazel would keep the old package when the project names another commit."""
    rctx.watch(source.get_child(".bazelrc"))
    for entry in source.readdir(watch = "no"):
        if entry.basename.startswith((".", "bazel-")):  # Such as the build's tools and outputs.
            continue
        if entry.is_dir:
            rctx.watch_tree(entry)
        else:
            rctx.watch(entry)

def _kvhaul_sdk_impl(rctx):
    source = rctx.path(Label("//:WORKSPACE")).dirname
    _watch_sources(rctx, source)
    build = [source.get_child("bazelw"), "--batch", "build", "//:package"]
    if rctx.execute(build, working_directory = str(source), timeout = 7200, quiet = False).return_code:
        fail("kvhaul did not build")
    rctx.extract(source.get_child("bazel-bin/kvhaul.tar.gz"), watch_archive = "no")
    rctx.file("BUILD", _BUILD.format(lib = rctx.path("lib")))

kvhaul_sdk = repository_rule(implementation = _kvhaul_sdk_impl)
