load("@bazel_tools//tools/cpp:unix_cc_toolchain_config.bzl", "cc_toolchain_config")
load("@rules_cc//cc:defs.bzl", "cc_library")
load(":prefix.bzl", "ABSL_LIBS", "PREFIX")

package(default_visibility = ["//visibility:public"])

cc_library(
    name = "absl",
    hdrs = glob(["include/absl/**"]),
    includes = ["include"],
    linkopts = ABSL_LIBS,  # --as-needed keeps only those in use.
    deps = ["@kvhaul//tools/sanitizers:precompiled"],
)

cc_library(
    name = "protobuf",
    hdrs = glob([
        "include/google/**",
        "include/utf8_*.h",
    ]),
    defines = ["PROTOBUF_USE_DLLS"],
    linkopts = ["-lprotobuf"],
    deps = [":absl"],
)

cc_library(
    name = "ucx",
    hdrs = glob(["include/uc*/**"]),
    includes = ["include"],
    linkopts = [
        "-lucp",
        "-luct",
        "-lucs",
        "-lucm",
    ],
)

cc_library(
    name = "verbs_headers",
    hdrs = glob([
        "include/infiniband/**",
        "include/rdma/**",
    ]),
    includes = ["include"],
)

# NCCL is 271 MB and optional, so it is loaded with dlopen.
cc_library(
    name = "nccl_headers",
    hdrs = ["include/nccl.h"],
    includes = ["include"],
    linkopts = ["-ldl"],
    deps = [":cudart"],
)

cc_library(
    name = "gtest",
    hdrs = glob([
        "include/gtest/**",
        "include/gmock/**",
    ]),
    includes = ["include"],
    linkopts = [
        "-lgmock",
        "-lgtest",
    ],
    deps = ["@kvhaul//tools/sanitizers:precompiled"],
)

cc_library(
    name = "gtest_main",
    linkopts = ["-lgmock_main"],
    deps = [":gtest"],
)

cc_library(
    name = "crypto",
    hdrs = glob(["include/openssl/**"]),
    includes = ["include"],
    linkopts = ["-lcrypto"],
)

cc_library(
    name = "json",
    hdrs = glob(["include/nlohmann/**"]),
    includes = ["include"],
)

cc_library(
    name = "cli11",
    hdrs = glob(["include/CLI/**"]),
    includes = ["include"],
)

cc_library(
    name = "httplib",
    hdrs = ["include/httplib.h"],
    includes = ["include"],
)

cc_library(
    name = "prometheus",
    hdrs = glob(["include/prometheus/**"]),
    includes = ["include"],
    linkopts = ["-lprometheus-cpp-core"],
)

cc_library(
    name = "nanobind",
    srcs = ["nanobind/src/nb_combined.cpp"],
    hdrs = glob(["nanobind/include/**"]),
    copts = [
        "-fno-strict-aliasing",
        "-fvisibility=hidden",
        "-Wno-error",
    ],
    includes = [
        "nanobind/ext/robin_map/include",
        "nanobind/include",
    ],
    textual_hdrs = glob([
        "nanobind/ext/**",
        "nanobind/src/*",
    ]),
    deps = ["@python//:headers"],
)

cc_library(
    name = "cudart",
    hdrs = glob(
        ["cuda/include/**"],
        exclude = ["cuda/include/cccl/**"],
    ),
    includes = ["cuda/include"],
    linkopts = ["-lcudart"],
)

TOOL = PREFIX + "/bin/x86_64-conda-linux-gnu-"

cc_toolchain_config(
    name = "config",
    abi_libc_version = "2.28",
    abi_version = "gcc",
    compile_flags = [
        "-fstack-protector",
        "-fno-omit-frame-pointer",
        "-Wall",
        "-Wextra",
        "-Werror",
        "-Wno-missing-field-initializers",  # Option structs name only what they set.
        "-Wno-restrict",  # GCC 12 misfires on std::string (GCC bug 105329).
        "-DNDEBUG",  # conda's Abseil lacks the symbols that its assertions call.
    ],
    compiler = "gcc",
    coverage_compile_flags = ["--coverage"],
    coverage_link_flags = ["--coverage"],
    cpu = "k8",
    cxx_builtin_include_directories = [
        PREFIX + "/lib/gcc",
        PREFIX + "/x86_64-conda-linux-gnu",
    ],
    cxx_flags = ["-std=c++20"],
    dbg_compile_flags = ["-g"],
    host_system_name = "local",
    link_flags = [
        "-L" + PREFIX + "/lib",
        "-Wl,--as-needed",
        "-Wl,-z,relro,-z,now",
        "-Wl,-rpath," + PREFIX + "/lib",
    ],
    link_libs = [
        "-lstdc++",
        "-lm",
        "-pthread",
    ],
    opt_compile_flags = [
        "-O2",
        "-ffunction-sections",
        "-fdata-sections",
    ],
    opt_link_flags = ["-Wl,--gc-sections"],
    target_libc = "glibc",
    target_system_name = "local",
    tool_paths = {t: TOOL + t for t in [
        "ar",
        "cpp",
        "dwp",
        "gcc",
        "gcov",
        "ld",
        "llvm-cov",
        "nm",
        "objcopy",
        "objdump",
        "strip",
    ]},
    toolchain_identifier = "conda-gcc",
    unfiltered_compile_flags = ["-fno-canonical-system-headers"],
)

filegroup(name = "empty")

cc_toolchain(
    name = "cc",
    all_files = ":empty",
    compiler_files = "@kvhaul//tools/sanitizers:precompiled.h",
    dwp_files = ":empty",
    linker_files = ":empty",
    objcopy_files = ":empty",
    strip_files = ":empty",
    toolchain_config = ":config",
)

toolchain(
    name = "toolchain",
    toolchain = ":cc",
    toolchain_type = "@bazel_tools//tools/cpp:toolchain_type",
)
