# //engine/rows compiles these, since //kernels:pack is visible only to the engine.
exports_files(
    glob([
        "*.cc",
        "*.cu",
        "*.h",
    ]),
    visibility = ["//engine/rows:__pkg__"],
)
