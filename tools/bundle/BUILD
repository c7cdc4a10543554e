load(":bundle.bzl", "bundle")

bundle(
    name = "bundle",
    command = "//:kvhaul",
    data = [
        "//tests/hosts:on_host.sh",
        "//tests/hosts:run_on_two_hosts.sh",
        "//tests/hosts:skip.sh",
    ],
    programs = [
        "//examples:hello_transfer",
        "//examples:custom_layout",
        "//examples:offload",
        "//tests/hosts:links",
        "//tools/checksums",
    ],
    tests = [
        "//tests/cli:cli_test",
        "//tests/cli:command_test",
        "//tests/conformance:conformance_test",
        "//tests/engine/agent:agent_test",
        "//tests/engine/cache:cache_test",
        "//tests/engine/layout:layout_test",
        "//tests/engine/route:planner_test",
        "//tests/engine/route:property_test",
        "//tests/engine/rows:rows_test",
        "//tests/kernels:kernels_test",
        "//tests/soak:soak_test",
        "//tests/store:store_test",
    ],
    visibility = [
        "//:__pkg__",
        "//tests/tools:__pkg__",
    ],
)
