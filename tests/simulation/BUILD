load("@rules_cc//cc:defs.bzl", "cc_library", "cc_test")
load(":mutant.bzl", "mutant_test")

package(default_testonly = True)

# Time, memory, processes and the network between them.
cc_library(
    name = "world",
    srcs = [
        "memory.cc",
        "network.cc",
        "process.cc",
        "world.cc",
    ],
    hdrs = [
        "memory.h",
        "message_kinds.h",
        "network.h",
        "process.h",
        "world.h",
    ],
    deps = [
        "//engine/protocol",
        "//tests/support:dice",
    ],
)

# The serving engines that live in it, and the judge of their transfers.
cc_library(
    name = "cluster",
    srcs = [
        "cache.cc",
        "cluster.cc",
        "deployment.cc",
        "rank.cc",
        "transfer.cc",
    ],
    hdrs = [
        "cache.h",
        "clerk.h",
        "cluster.h",
        "deployment.h",
        "rank.h",
        "transfer.h",
    ],
    deps = [
        ":world",
        "//engine/layout:for_model",
    ],
)

cc_library(
    name = "schedules",
    srcs = [
        "faults.cc",
        "forger.cc",
        "schedules.cc",
    ],
    hdrs = [
        "faults.h",
        "forger.h",
        "schedules.h",
    ],
    deps = [":cluster"],
)

cc_library(
    name = "main",
    srcs = ["main.cc"],
    deps = [
        "@conda//:absl",
        "@conda//:gtest",
    ],
)

cc_library(
    name = "campaign",
    srcs = ["campaign.cc"],
    hdrs = ["campaign.h"],
    deps = [
        ":main",
        ":world",
    ],
)

cc_library(
    name = "heap",
    srcs = ["heap.cc"],
    hdrs = ["heap.h"],
    deps = ["@conda//:absl"],
)

cc_library(
    name = "tap",
    hdrs = ["tap.h"],
    deps = [
        ":world",
        "@conda//:gtest",
    ],
)

cc_test(
    name = "simulation_test",
    srcs = ["simulation_test.cc"],
    tags = ["asan"],
    deps = [
        ":campaign",
        ":schedules",
    ],
)

cc_test(
    name = "fuzz_test",
    srcs = ["fuzz_test.cc"],
    tags = ["asan"],
    deps = [
        ":campaign",
        ":heap",
        ":schedules",
    ],
)

cc_test(
    name = "abuse_test",
    srcs = ["abuse_test.cc"],
    tags = ["asan"],
    deps = [
        ":cluster",
        ":heap",
        ":main",
        ":tap",
        "//engine:limits",
    ],
)

cc_test(
    name = "cost_test",
    size = "small",
    srcs = [
        "batching_test.cc",
        "cost_test.cc",
    ],
    tags = ["asan"],
    deps = [
        ":cluster",
        ":main",
    ],
)

cc_test(
    name = "waiting_test",
    size = "small",
    srcs = ["waiting_test.cc"],
    tags = ["asan"],
    deps = [
        ":cluster",
        ":main",
        ":tap",
    ],
)

cc_test(
    name = "fair_queue_test",
    size = "small",
    srcs = ["fair_queue_test.cc"],
    tags = ["asan"],
    deps = [
        "//engine/protocol:receive",
        "@conda//:gtest_main",
    ],
)

cc_library(
    name = "mutant_main",
    srcs = ["mutant_test.cc"],
    deps = [
        ":main",
        ":schedules",
    ],
    alwayslink = True,
)

mutant_test(
    name = "without_cancel_gate_test",
    src = "//engine/protocol:receive/puller.cc",
    edit = "/if (pages == nullptr) continue;/d",
    violation = "a write outside the rows of a live receive",
)

mutant_test(
    name = "without_commit_test",
    src = "//engine/protocol:receive/leg.cc",
    edit = "s/stage_ = Stage::kAllRead;/& OnCommit({}).IgnoreError();/",
    violation = "has a byte of another request",
)

mutant_test(
    name = "without_incarnation_check_test",
    src = "//engine/protocol:receive/source.cc",
    edit = "s/link.peer().incarnation() != incarnation_/false/",
    violation = "has a byte of a later incarnation",
)

mutant_test(
    name = "without_offer_check_test",
    src = "//engine/protocol:send/outlet.cc",
    edit = "s/!delivery->IsPublished(span)/!delivery->end()->Contains(span)/",
    forgery = True,
    violation = "a gather reads what no live transfer offers",
)
