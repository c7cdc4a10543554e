sh_test(
    name = "examples_test",
    size = "small",
    srcs = ["examples_test.sh"],
    data = [
        "//:README.md",
        "//examples:custom_layout",
        "//examples:hello_transfer",
        "//examples:hello_transfer.cc",
        "//examples:offload",
    ],
)
