exports_files(
    ["environment.sh"],
    visibility = ["//tests/tools:__pkg__"],
)
