load(":bundle.bzl", "bundle")

bundle(
    name = "bundle",
    command = "//:kvhaul",
    examples = [],
    tests = [
        "//tests/conformance:conformance_test",
        "//tests/engine/route:property_test",
    ],
    visibility = ["//:__pkg__"],
)
