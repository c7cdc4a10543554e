// Runs the real command, which KVHAUL_BIN names.

#include <cstdint>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "gmock/gmock.h"
#include "gtest/gtest.h"
#include "kvhaul/agent.h"
#include "tests/cli/process.h"
#include "tests/support/ports.h"

namespace kvhaul::cli {
namespace {

using nlohmann::json;
using test::FreeAddress;
using testing::HasSubstr;

constexpr int64_t kGqaTokenBytes = 8 * 2 * 8 * 128 * 2;  // Layers, K and V, heads, channels, bf16.
constexpr char kOnHost[] = " --prefill memory=host --decode memory=host";

json ExpectClean(Kvhaul& bench) {
  EXPECT_EQ(bench.ExitStatus(), 0) << bench.Stderr();
  json report = bench.Json();
  EXPECT_EQ(report["failed"], 0);
  EXPECT_EQ(report["mismatched_bytes"], 0);
  EXPECT_GT(report["ceiling_gb_per_s"], 0) << bench.Stderr();
  return report;
}

json Bench(const std::string& flags, const std::string& environment = "") {
  SCOPED_TRACE(flags);
  Kvhaul bench("bench --json " + flags, environment);
  return ExpectClean(bench);
}

json Plan(const std::string& flags) {
  Kvhaul plan("plan --json " + flags);
  EXPECT_EQ(plan.ExitStatus(), 0) << plan.Stderr();
  return plan.Json();
}

void ExpectRefusal(Kvhaul& run, const std::string& cause) {
  EXPECT_EQ(run.ExitStatus(), 2) << run.Stderr();
  EXPECT_THAT(run.Stderr(), HasSubstr(cause));
  EXPECT_THAT(run.Json().value("error", ""), HasSubstr(cause));
}

class CommandTest : public testing::Test {
 protected:
  CommandTest() { std::filesystem::create_directories(folder_); }
  ~CommandTest() override { std::filesystem::remove_all(folder_); }

  void Write(const std::string& name, const std::string& text) const {
    std::ofstream(folder_ / name) << text;
  }
  // As under `bazel run` from the folder.
  std::string InFolder() const {
    return absl::StrCat("BUILD_WORKING_DIRECTORY='", folder_.string(), "'");
  }

 private:
  std::filesystem::path folder_ = absl::StrCat(testing::TempDir(), "/kvhaul-command-", getpid());
};

TEST(PlanTest, CountsAReplicaForEachDecodeRank) {
  json plan = Plan("--model demo-gqa --prefill tp=2,page=32 --decode tp=16 --tokens 100");
  EXPECT_EQ(plan["bytes_per_token"], kGqaTokenBytes);
  EXPECT_EQ(plan["state_bytes"], 0);
  EXPECT_EQ(plan["request_bytes"], 100 * kGqaTokenBytes);
  EXPECT_EQ(plan["groups"][0]["page_size"], 32);
  ASSERT_EQ(plan["routes"].size(), 16);
  for (json& route : plan["routes"]) {
    EXPECT_EQ(route["from"], route["to"].get<int>() / 8);
    EXPECT_EQ(route["bytes"], 100 * kGqaTokenBytes / 8);
  }
  EXPECT_EQ(Plan("--model demo-gqa --kv-dtype fp8")["bytes_per_token"], kGqaTokenBytes / 2);
}

TEST(PlanTest, DrawsALineForEachRank) {
  Kvhaul plan("plan --model demo-gqa --prefill tp=2,pp=2 --decode tp=8 --tokens 1024");
  ASSERT_EQ(plan.ExitStatus(), 0);
  EXPECT_THAT(plan.Stdout(),
              testing::ContainsRegex("\n3 +4-7 +4-7 +[.]{4} #### +4-7 +8.00 MiB +32768 x 256 B\n"));
  EXPECT_THAT(plan.Stdout(), testing::ContainsRegex("\n5 +0-7 +5 +1,3 +4.00 MiB"));
  EXPECT_THAT(plan.Stdout(), HasSubstr("168 us"));  // 8 MiB at 400 Gb/s.
}

TEST(PlanTest, GivesTheFiguresOfPublishedModels) {
  const char* shared = std::getenv("KVHAUL_SHARED");
  if (shared == nullptr) GTEST_SKIP() << "KVHAUL_SHARED is not set";
  const auto model = [&](const std::string& name) {
    return absl::StrCat("--model '", shared, "/models/", name, ".json'");
  };
  for (const auto& [name, figures] : std::vector<std::pair<std::string, json>>{
           {"llama-3.1-8b", {131072, 0, 1073741824}},
           {"llama-3.1-70b", {327680, 0, 2684354560}},
           {"qwen3-0.6b", {114688, 0, 939524096}},
           {"qwen3-235b-a22b", {192512, 0, 1577058304}},
           {"deepseek-v3", {70272, 0, 575668224}},
           {"deepseek-v3.2", {78324, 0, 641630208}},
           {"gpt-oss-120b", {36864, 0, 306708480}},
           {"mimo-v2-flash", {23040, 0, 214302720}},
           {"qwen3.5-35b-a3b", {20480, 64389120, 232161280}},
           {"nemotron-3-nano-30b", {6144, 49082368, 99414016}},
       }) {
    json plan = Plan(model(name) + " --prefill tp=2,pp=2 --decode tp=8");
    EXPECT_EQ(json({plan["bytes_per_token"], plan["state_bytes"], plan["request_bytes"]}), figures)
        << name;
  }
  EXPECT_EQ(Plan(model("deepseek-v3.2") + " --kv-dtype fp8")["bytes_per_token"], 48068);
}

TEST(BenchTest, ReportsEveryKey) {
  json report = Bench("--model demo-gqa --tokens 100 --requests 5 --concurrency 2");
  EXPECT_EQ(report["requests"], 5);
  EXPECT_EQ(report["bytes"], 500 * kGqaTokenBytes);
  EXPECT_EQ(report["path"], "mapped");
  EXPECT_EQ(report["wire"], GpuCount() > 0 ? "cuda_ipc" : "shm");
  EXPECT_NE(report.at("reason"), "");
  EXPECT_GT(report["gb_per_s"], 0);
  EXPECT_GT(report["p50_ms"], 0);
  EXPECT_GE(report["p99_ms"], report["p50_ms"]);
  EXPECT_GT(report["send_call_us"], 0);
  EXPECT_GT(report["receive_call_us"], 0);
  EXPECT_FALSE(report.contains("idle_cpu_percent"));
}

TEST(BenchTest, WaitsForOneRequestAtATimeAndThenIdles) {
  json report = Bench("--model demo-gqa --tokens 16 --requests 20 --concurrency 1 --idle 20ms");
  EXPECT_EQ(report["bytes"], 20 * 16 * kGqaTokenBytes);
  EXPECT_TRUE(report["idle_cpu_percent"].is_number());
}

TEST(BenchTest, MovesPublishedModelsBetweenAnyShapes) {
  const char* shared = std::getenv("KVHAUL_SHARED");
  if (shared == nullptr) GTEST_SKIP() << "KVHAUL_SHARED is not set";
  const std::array shapes = {"--prefill tp=2,page=16 --decode tp=4,page=64,format=vllm-hnd",
                             "--prefill tp=4 --decode tp=1,format=page-head",
                             "--prefill tp=1,pp=3 --decode tp=2,page=1"};
  const std::set<std::filesystem::path> configs(
      std::filesystem::directory_iterator(absl::StrCat(shared, "/models")), {});
  ASSERT_GE(configs.size(), shapes.size());
  size_t turn = 0;
  for (const std::filesystem::path& config : configs) {
    Bench(absl::StrCat("--model '", config.string(), "' --tokens 63 --requests 1 ",
                       shapes[turn++ % shapes.size()]));
  }
}

TEST(BenchTest, MovesEveryByteOfAPublishedTrace) {
  const char* shared = std::getenv("KVHAUL_SHARED");
  if (shared == nullptr) GTEST_SKIP() << "KVHAUL_SHARED is not set";
  json report =
      Bench(absl::StrCat("--model '", shared, "/models/nemotron-3-nano-30b.json' --trace '", shared,
                         "/traces/conversation_trace.jsonl' --requests 20", " --path staged"));
  EXPECT_EQ(report["bytes"], 2762448896);
  report = Bench(absl::StrCat("--model '", shared, "/models/llama-3.1-8b.json' --tokens 4096",
                              " --requests 1 --path staged"));
  EXPECT_EQ(report["bytes"], 536870912);
}

TEST(BenchTest, StreamsEachRequestOverThePrefillTime) {
  for (const std::string flags : {"--prefill pp=2 --decode tp=2,page=64 --path staged",
                                  "--prefill memory=host --concurrency 1"}) {
    json report = Bench("--tokens 100 --requests 3 --prefill-time 24ms " + flags);
    EXPECT_EQ(report["requests"], 3);
    EXPECT_GE(report["p50_ms"], 23);  // No receive can end before its last layer exists.
    EXPECT_GT(report["exposed_ms"], 0);
    EXPECT_LT(report["exposed_ms"], report["p50_ms"]);
    EXPECT_GT(report["layer_ms"], 0);
    EXPECT_GT(report["publish_call_us"], 0);
  }
}

TEST(BenchTest, TimesProductsAloneAndAlongside) {
  if (GpuCount() == 0) GTEST_SKIP() << "needs a GPU";
  json report = Bench("--model demo-gqa --tokens 16384 --requests 2 --alongside");
  EXPECT_EQ(report["path"], "staged");
  EXPECT_GT(report["model_alone_ms"], 0);
  EXPECT_GT(report["model_beside_ms"], 0);
  EXPECT_TRUE(report["model_slowdown_percent"].is_number());
  EXPECT_GT(report["model_overlap_percent"], 0);
  EXPECT_LE(report["model_overlap_percent"], 100);
}

TEST(CopyTest, ChecksAndTimesTheCasesThatMatch) {
  Kvhaul copy("bench copy --json --filter state");
  ASSERT_EQ(copy.ExitStatus(), 0) << copy.Stderr();
  json cases = copy.Json().at("cases");
  ASSERT_EQ(cases.size(), GpuCount() > 0 ? 8 : 3);
  EXPECT_GT(copy.Json().at("slot_ns"), 0);
  EXPECT_EQ(cases.back()["direction"], "h2h");
  for (json& entry : cases) {
    EXPECT_EQ(entry["kind"], "state");
    EXPECT_EQ(entry["row_bytes"], 2 << 20);
    EXPECT_EQ(entry["bytes"], 72 << 20);
    EXPECT_EQ(entry["blocks"], 0);
    EXPECT_EQ(entry["mismatched_bytes"], 0);
    for (const char* key : {"gb_per_s", "ceiling_gb_per_s", "call_us"}) EXPECT_GT(entry[key], 0);
  }
}

TEST(CancelTest, TimesEachPath) {
  Kvhaul cancel("bench cancel --json");
  ASSERT_EQ(cancel.ExitStatus(), 0) << cancel.Stderr();
  json cases = cancel.Json()["cases"];
  ASSERT_EQ(cases.size(), GpuCount() > 0 ? 4 : 2);
  EXPECT_EQ(cases[0]["path"], "mapped");
  EXPECT_EQ(cases[1]["path"], "staged");
  for (json& timed : cases) {
    EXPECT_GT(timed["p50_ms"], 0);
    EXPECT_GE(timed["max_ms"], timed["p50_ms"]);
    EXPECT_GT(timed["midway"], 0);
    EXPECT_LE(timed["midway"], timed["trials"]);
  }
}

TEST(ParkTest, ChecksAndTimesBothWays) {
  Kvhaul park("bench park --json");
  ASSERT_EQ(park.ExitStatus(), 0) << park.Stderr();
  json report = park.Json();
  EXPECT_EQ(report["bytes"], GpuCount() > 0 ? 1 << 30 : 64 << 20);
  EXPECT_EQ(report["mismatched_bytes"], 0);
  for (const char* way : {"park", "fetch"}) {
    for (const char* key : {"gb_per_s", "ceiling_gb_per_s"}) EXPECT_GT(report[way][key], 0);
  }
}

TEST(DoctorTest, DescribesTheMachineAndAdvises) {
  Kvhaul doctor("doctor --json", "UCX_TLS=tcp");
  ASSERT_EQ(doctor.ExitStatus(), 0) << doctor.Stderr();
  json report = doctor.Json();
  EXPECT_EQ(report.at("gpus").size(), GpuCount());
  EXPECT_TRUE(report["rdma_devices"].is_array());
  EXPECT_TRUE(report["gpudirect"].is_boolean());
  EXPECT_TRUE(report.contains("locked_memory_limit"));
  EXPECT_THAT(report["ucx"]["transports"].dump(), HasSubstr("tcp"));
  EXPECT_NE(report["nccl"].contains("version"), report["nccl"].contains("error"));
  EXPECT_EQ(report["paths"]["same_machine"]["path"], "mapped");
  EXPECT_TRUE(report["paths"]["other_machine"]["reason"].is_string());
  EXPECT_THAT(report["advice"].dump(), HasSubstr("UCX_TLS"));
  EXPECT_FALSE(report.contains("peer"));
}

TEST(DoctorTest, DescribesAPeer) {
  const Result<Agent> agent = Agent::Create({.instance = "patient", .leader = "127.0.0.1:0"});
  ASSERT_TRUE(agent.ok()) << agent.status().message();
  Kvhaul doctor("doctor --json --timeout 1m --peer " + agent->address());
  ASSERT_EQ(doctor.ExitStatus(), 0) << doctor.Stderr();
  json report = doctor.Json();
  EXPECT_EQ(report["peer"]["instance"], "patient");
  EXPECT_EQ(report["peer"]["ranks"], 1);
  EXPECT_EQ(report["peer"]["same_machine"], true);
  EXPECT_EQ(report["paths"]["peer"]["path"], "mapped");
}

TEST(DoctorTest, NamesAPeerThatIsNotThere) {
  const std::string address = FreeAddress();
  Kvhaul doctor("doctor --json --timeout 200ms --peer " + address);
  ExpectRefusal(doctor, address);
}

TEST(BenchTest, PrintsATableForAPerson) {
  Kvhaul bench("bench --tokens 1 --requests 1");
  EXPECT_EQ(bench.ExitStatus(), 0) << bench.Stderr();
  EXPECT_THAT(bench.Stdout(), HasSubstr("demo-hybrid"));
  EXPECT_THAT(bench.Stdout(), HasSubstr("with 0 wrong or stray bytes"));
}

TEST(BenchTest, KeepsLibrariesLogsOutOfTheJsonAndJudgesTcpBySockets) {
  json report = Bench(absl::StrCat("--model demo-gqa --tokens 9 --path staged", kOnHost),
                      "UCX_TLS=tcp UCX_LOG_LEVEL=debug");
  EXPECT_EQ(report["wire"], "tcp");
  EXPECT_THAT(report.value("ceiling", ""), HasSubstr("plain socket"));
}

TEST(BenchTest, MovesWhatPlanSaysBetweenAnyShapes) {
  for (const std::string shapes : {
           "--prefill tp=2,page=16 --decode tp=4,page=64,format=vllm-hnd --tokens 63",
           "--prefill tp=4 --decode tp=1,format=page-head,memory=host --tokens 1 --kv-dtype fp4",
           "--prefill pp=3,memory=host --decode cp=2,interleave=4,page=1 --tokens 99",
       }) {
    const std::string flags = "--model demo-hybrid " + shapes;
    int64_t planned = 0;
    const json plan = Plan(flags);
    for (const json& route : plan.at("routes")) planned += route.at("bytes").get<int64_t>();
    EXPECT_EQ(Bench(flags + " --requests 2 --path staged")["bytes"], 2 * planned);
  }
}

TEST_F(CommandTest, BenchTakesFilesFromTheCallersDirectory) {
  Write("config.json", R"({"num_hidden_layers": 2, "num_attention_heads": 2, "head_dim": 8,
      "layer_types": ["sliding_attention", "full_attention"], "sliding_window": 20})");
  Write("trace.jsonl", "{\"input_length\": 7}\r\n{\"input_length\": 5000}");
  json report = Bench("--model . --trace trace.jsonl --max-tokens 100 --decode tp=2", InFolder());
  EXPECT_EQ(report["requests"], 2);
  EXPECT_EQ(report["bytes"], ((7 + 7) + (20 + 100)) * 64);
}

TEST_F(CommandTest, BadInputIsStatusTwoAndNamesItsCause) {
  Write("short.jsonl", "{\"input_length\": 7}\n");
  Write("long.jsonl", "{\"input_length\": 99999999999}\n");
  Write("broken.jsonl", "{\"input_length\": 7}\n{}\n");
  Write("config.json", "{\"num_attention_heads\": 8}");
  for (const auto& [arguments, cause] : std::vector<std::pair<std::string, std::string>>{
           {"plan", "needs --model"},
           {"plan --model config.json", "num_hidden_layers"},
           {"plan --model demo-gqa --decode pp=9", "the decode side"},
           {"plan --model demo-gqa --prefill format=nhd", "vllm-nhd"},
           {"bench --token 5", "--token"},
           {"bench --model absent.json", "absent.json"},
           {"bench --prefill tp=3", "the prefill side"},
           {"bench --decode page=0", "--decode: page"},
           {"bench --decode tp=8,pp=9", "72 ranks"},
           {"bench --kv-dtype int3", "--kv-dtype"},
           {"bench --path pigeon", "auto, mapped, direct, staged, nccl"},
           {"bench --timeout 30", "--timeout"},
           {"bench --tokens -1", "--tokens"},
           {"bench --requests 99999999999", "--requests"},
           {"bench --tokens 5 --trace short.jsonl", "not both"},
           {"bench --trace absent.jsonl", "No such file"},
           {"bench --trace .", "directory"},
           {"bench --trace broken.jsonl", "line 2: input_length"},
           {"bench --trace short.jsonl --requests 2", "--requests is 2"},
           {"bench --trace long.jsonl", "--max-tokens"},
           {"bench --tokens 16777216 --prefill page=16777216", "does not fit in memory"},
           {"bench --role prefill", "--listen"},
           {"bench --role decode --peer 7700", "HOST:PORT"},
           {"bench --prefill-time 5ms --role prefill --listen 127.0.0.1:0", "one machine"},
           {"bench --prefill-time 5ms --alongside", "not both"},
           {"bench --alongside --prefill memory=host", "prefill pools on a GPU"},
           {"bench --alongside --decode memory=cuda", "through host memory"},
           {"bench copy --filter pigeon", "matches no case"},
           {"bench --tokens 5 copy", "--tokens is not a flag of copy"},
       }) {
    SCOPED_TRACE(arguments);
    Kvhaul run(arguments + " --json", InFolder());
    ExpectRefusal(run, cause);
  }
}

TEST(BenchTest, RefusesGpuMemoryWithoutAGpu) {
  Kvhaul bench("bench --json --decode memory=cuda", "CUDA_VISIBLE_DEVICES=");
  ExpectRefusal(bench, "needs a GPU");
}

// No request has this byte, and neither has a background.
void SpoilHostPools(pid_t rank) {
  std::error_code gone;
  for (const auto& file :
       std::filesystem::directory_iterator(absl::StrCat("/proc/", rank, "/fd"), gone)) {
    if (absl::StrContains(std::filesystem::read_symlink(file, gone).string(), "memfd:kvhaul-pool"))
      std::fstream(file.path()).put(0);
  }
}

TEST(BenchTest, ReportsBytesThatSomethingElseHasChanged) {
  Kvhaul bench(absl::StrCat("bench --json --model demo-gqa --tokens 8192 --requests 1", kOnHost));
  ASSERT_TRUE(Eventually([&] {
    for (const pid_t rank : bench.Ranks()) SpoilHostPools(rank);
    return !bench.Stdout().empty();
  }));
  EXPECT_EQ(bench.ExitStatus(), 1);
  EXPECT_GT(bench.Json()["mismatched_bytes"], 0);
}

TEST(BenchTest, ADeadRankFailsTheRunAndTakesTheOthersAlong) {
  Kvhaul bench("bench --json --model demo-gqa --tokens 1 --requests 1000000 --decode tp=2");
  ASSERT_TRUE(Eventually([&] { return bench.Ranks().size() == 3; }));
  kill(bench.Ranks().back(), SIGKILL);
  EXPECT_EQ(bench.ExitStatus(), 1);
  EXPECT_GT(bench.Json()["failed"], 0);
  EXPECT_THAT(bench.Ranks(), testing::IsEmpty());
}

class RolesTest : public testing::Test {
 protected:
  std::string Prefill(std::string_view flags) const {
    return absl::StrCat(common_, " --role prefill --listen ", address_, " ", flags);
  }
  std::string Decode(std::string_view flags) const {
    return absl::StrCat(common_, " --role decode --peer ", address_, " ", flags);
  }

  std::string address_ = FreeAddress();
  std::string common_ = "bench --json --model demo-gqa --prefill tp=2,memory=host";
};

TEST_F(RolesTest, PrefillMayStartFirst) {
  Kvhaul prefill(Prefill("--tokens 50"));
  ASSERT_TRUE(prefill.Says("listening on " + address_));
  Kvhaul decode(Decode("--tokens 50"));
  EXPECT_EQ(ExpectClean(decode)["bytes"], 8 * 50 * kGqaTokenBytes);
  EXPECT_EQ(prefill.ExitStatus(), 0) << prefill.Stderr();
  EXPECT_EQ(prefill.Json()["requests"], 8);
}

TEST_F(RolesTest, DecodeMayStartFirst) {
  Kvhaul decode(Decode("--tokens 50"));
  ASSERT_TRUE(decode.Says("connecting to " + address_));
  Kvhaul prefill(Prefill("--tokens 50"));
  EXPECT_EQ(ExpectClean(decode)["bytes"], 8 * 50 * kGqaTokenBytes);
  EXPECT_EQ(prefill.ExitStatus(), 0) << prefill.Stderr();
}

TEST_F(RolesTest, BothSidesNameTheFlagThatDiffers) {
  Kvhaul prefill(Prefill("--requests 3"));
  Kvhaul decode(Decode("--requests 4"));
  ExpectRefusal(decode, "--requests: 3 on the prefill side, and 4 here");
  ExpectRefusal(prefill, "--requests: 3 here");
}

TEST_F(RolesTest, PrefillServesOnlyADecodeWithItsToken) {
  const auto token = [](std::string_view text) {
    return absl::StrCat("--tokens 50 --token-file <(printf '", text, "')");
  };
  Kvhaul prefill(Prefill(token("open sesame\\n")));
  Kvhaul guesser(Decode(token("open barley")));
  ExpectRefusal(guesser, "different tokens");
  Kvhaul garbled(Decode(token("open\\nsesame")));
  ExpectRefusal(garbled, "one line of 1 to 1024 printable");
  Kvhaul decode(Decode(token(R"(\xef\xbb\xbfopen sesame\r\n)") + " --checksums always"));
  EXPECT_EQ(ExpectClean(decode)["bytes"], 8 * 50 * kGqaTokenBytes);
}

TEST_F(RolesTest, BothSidesRefuseAPathThatIsNotThere) {
  Kvhaul prefill(Prefill("--tokens 1 --path direct"), "UCX_TLS=tcp");
  Kvhaul decode(Decode("--tokens 1 --path direct --decode memory=host"), "UCX_TLS=tcp");
  ExpectRefusal(decode, "RDMA");
  EXPECT_EQ(prefill.ExitStatus(), 2) << prefill.Stderr();
}

TEST_F(RolesTest, NeitherSideWaitsPastItsTimeout) {
  Kvhaul decode(Decode("--timeout 200ms"));
  ExpectRefusal(decode, "cannot reach the prefill side");
  Kvhaul prefill(Prefill("--timeout 200ms"));
  ExpectRefusal(prefill, "no decode side came");
}

TEST_F(RolesTest, DecodeCountsTheRestAsFailedWhenPrefillIsKilled) {
  constexpr char kEndless[] = "--tokens 1 --requests 1000000 --timeout 1h";
  Kvhaul prefill(Prefill(kEndless));
  Kvhaul decode(Decode(kEndless));
  ASSERT_TRUE(Eventually([&] { return prefill.Ranks().size() == 2 && !decode.Ranks().empty(); }));
  kill(prefill.pid(), SIGKILL);
  EXPECT_EQ(decode.ExitStatus(), 1) << decode.Stderr();
  json report = decode.Json();
  EXPECT_EQ(report["requests"], 1000000);
  EXPECT_EQ(report["failed"], 1000000 - report["bytes"].get<int64_t>() / kGqaTokenBytes);
  EXPECT_EQ(report["mismatched_bytes"], 0);
  EXPECT_TRUE(Eventually([&] { return prefill.Ranks().empty(); }));
}

TEST_F(RolesTest, PrefillStopsWhenDecodeIsKilled) {
  constexpr char kEndless[] = "--tokens 1 --requests 1000000 --timeout 1h";
  Kvhaul prefill(Prefill(kEndless));
  Kvhaul decode(Decode(kEndless));
  ASSERT_TRUE(Eventually([&] { return !prefill.Ranks().empty() && !decode.Ranks().empty(); }));
  kill(decode.pid(), SIGKILL);
  EXPECT_EQ(prefill.ExitStatus(), 1);
  EXPECT_THAT(prefill.Stderr(), HasSubstr("lost the decode side"));
}

}  // namespace
}  // namespace kvhaul::cli
