"""Packs programs with their libraries, for a machine that has only an NVIDIA driver."""

load("@conda//:prefix.bzl", "PREFIX")

def bundle(name, command, tests, programs = [], data = [], **kwargs):
    """Makes kvhaul-bundle.tar.gz. All but the command keep their paths from the workspace.

    Args:
      name: The target's name.
      command: The binary that becomes bin/kvhaul.
      tests: The test binaries that the bundle's run-tests script runs.
      programs: Further binaries.
      data: Files that the tests open by their paths from the workspace's root.
      **kwargs: Passed to genrule.
    """
    old_verbs = "//tools/package:libold_verbs-kvhaul.so"
    arguments = ["$(execpath %s)" % old_verbs, "program $(execpath %s) bin/kvhaul" % command]
    for kind, labels in {"test": tests, "program": programs}.items():
        arguments += ["%s $(execpath %s) $(rootpath %s)" % (kind, label, label) for label in labels]
    arguments += ["file $(execpath %s) $(rootpath %s)" % (label, label) for label in data]
    arguments.append("file $(execpath //tools/bundle:run-tests) run-tests")
    native.genrule(
        name = name,
        testonly = True,
        srcs = [command, old_verbs, "//tools/bundle:run-tests"] + tests + programs + data,
        outs = ["kvhaul-bundle.tar.gz"],
        cmd = "$(execpath //tools/bundle:pack.sh) '%s' $@ %s" % (PREFIX, " ".join(arguments)),
        tools = [
            "//tools/bundle:pack.sh",
            "//tools/package:allow_old_verbs.py",
            "//tools/package:forget_prefix.py",
        ],
        **kwargs
    )
