"""Tests that the simulation notices when a safeguard is taken out of the protocol."""

load("@rules_cc//cc:defs.bzl", "cc_test")

def mutant_test(name, src, edit, violation, forgery = False):
    """Passes if the simulation finds `violation` once `src` has been edited.

    Only the edited copy is compiled. It defines all that the original does, so the linker leaves
    the original in its archive.

    Args:
      name: The test's name.
      src: A source file of the protocol.
      edit: A sed script. The build fails if it changes nothing.
      violation: Words that the violation must contain.
      forgery: Whether it takes the fuzzer to find it.
    """
    native.genrule(
        name = name + "_source",
        srcs = [src],
        outs = [name + ".cc"],
        cmd = """
            sed '{edit}' $< >$@
            if cmp -s $< $@; then echo '$< no longer matches {edit}' >&2; exit 1; fi
        """.format(edit = edit),
    )
    cc_test(
        name = name,
        srcs = [name + ".cc"],
        args = ["--violation='%s'" % violation, "--forgery=%s" % forgery],
        linkstatic = True,
        deps = [
            ":mutant_main",
            "//engine/protocol:receive",
            "//engine/protocol:send",
        ],
    )
