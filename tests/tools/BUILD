sh_test(
    name = "environment_test",
    size = "small",
    srcs = ["environment_test.sh"],
    data = ["//tools:environment.sh"],
)

sh_test(
    name = "bundle_test",
    size = "small",
    srcs = ["bundle_test.sh"],
    data = ["//tools/bundle"],
)

sh_test(
    name = "bundle_hosts_test",
    size = "small",
    srcs = ["bundle_hosts_test.sh"],
    data = ["//tools/bundle"],
)
