"""Exposes the headers of the Python that the extension is built for."""

_QUERY = "import sysconfig as s; print(s.get_path('include'), s.get_config_var('MULTIARCH'), sep='\\n')"

_BUILD = """
load("@rules_cc//cc:defs.bzl", "cc_library")

cc_library(
    name = "headers",
    hdrs = glob(["include/**", "platform/**"]),
    includes = ["include", "platform"],
    visibility = ["//visibility:public"],
)
"""

def _python_headers_impl(rctx):
    python = rctx.getenv("KVHAUL_PYTHON") or rctx.workspace_root.get_child(rctx.attr.default)
    answer = rctx.execute([python, "-I", "-c", _QUERY])
    if answer.return_code != 0:
        fail("Cannot run %s: %s" % (python, answer.stderr))
    folder, platform = answer.stdout.splitlines()
    include = rctx.path(folder)
    if not include.get_child("Python.h").exists:
        fail("%s has no Python.h. Install its headers: python3-dev on Debian and Ubuntu." % include)
    rctx.symlink(include, "include")

    # Debian's pyconfig.h only includes the one for the platform.
    of_platform = include.dirname.get_child(platform, include.basename)
    if of_platform.exists:
        rctx.symlink(of_platform, "platform/%s/%s" % (platform, include.basename))
    rctx.file("BUILD", _BUILD)

python_headers = repository_rule(
    implementation = _python_headers_impl,
    attrs = {"default": attr.string(mandatory = True, doc = "Unless KVHAUL_PYTHON names another.")},
    local = True,
)
