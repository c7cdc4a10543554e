"""For another Bazel project: builds kvhaul's package, and offers it as a cc_library.

kvhaul is built apart, by its own pinned Bazel and compiler, so the project's versions of Bazel,
Abseil, protobuf and CUDA do not matter.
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

def _kvhaul_sdk_impl(rctx):
    source = rctx.path(Label("//:WORKSPACE")).dirname
    build = [source.get_child("bazelw"), "--batch", "build", "//:package"]
    if rctx.execute(build, working_directory = str(source), timeout = 7200, quiet = False).return_code:
        fail("kvhaul did not build")
    rctx.extract(source.get_child("bazel-bin/kvhaul.tar.gz"), watch_archive = "no")
    rctx.file("BUILD", _BUILD.format(lib = rctx.path("lib")))

kvhaul_sdk = repository_rule(implementation = _kvhaul_sdk_impl)
