config_setting(
    name = "on",
    define_values = {"sanitizer": "true"},
    visibility = ["//tests:__subpackages__"],
)

sh_binary(
    name = "with_tsan_options",
    srcs = ["with_tsan_options.sh"],
    data = ["tsan_suppressions.txt"],
)
