load(":bundle.bzl", "bundle")

bundle(
    name = "bundle",
    command = "//:kvhaul",
    examples = [],
    tests = [],
    visibility = ["//:__pkg__"],
)
