#include "tests/simulation/campaign.h"

#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <iostream>
#include <optional>

#include "absl/flags/flag.h"
#include "gtest/gtest.h"

ABSL_FLAG(std::optional<uint64_t>, seed, std::nullopt, "The first schedule. Alone, the only one.");
ABSL_FLAG(std::optional<int64_t>, schedules, std::nullopt, "How many schedules to run.");

namespace kvhaul::simulation {
namespace {

#ifdef __SANITIZE_ADDRESS__
constexpr int kSlowdown = 10;
#else
constexpr int kSlowdown = 1;
#endif

constexpr int kSecondsForSchedule = 60;

// Ready in advance, since a signal handler cannot allocate.
std::string& Advice() {
  static std::string advice;
  return advice;
}

void PrintAdvice() { std::ignore = write(STDERR_FILENO, Advice().data(), Advice().size()); }

void OnFatalSignal(int signal) {
  PrintAdvice();
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

std::string AdviceFor(uint64_t seed) {
  const char* target = std::getenv("TEST_TARGET");
  const std::string command =
      target == nullptr ? program_invocation_name : absl::StrCat("./bazelw run ", target, " --");
  return absl::StrCat("\nTo see it again: ", command, " --seed=", seed, "\n");
}

}  // namespace

void RunCampaign(absl::FunctionRef<void(World&)> play, int64_t usual,
                 std::span<const std::string_view> goals) {
  const std::optional<uint64_t> seed = absl::GetFlag(FLAGS_seed);
  const uint64_t first_seed = seed.value_or(0);
  const int64_t schedules = absl::GetFlag(FLAGS_schedules).value_or(seed ? 1 : usual / kSlowdown);
  ASSERT_GT(schedules, 0);
  for (const int signal : {SIGABRT, SIGALRM, SIGFPE}) std::signal(signal, OnFatalSignal);
  if (kSlowdown == 1) std::signal(SIGSEGV, OnFatalSignal);  // The sanitizer's report says more.
  Tally total;
  for (int64_t i = 0; i < schedules; ++i) {
    Advice() = AdviceFor(first_seed + i);
    World world(first_seed + i, schedules == 1 ? &std::cout : nullptr);
    alarm(kSecondsForSchedule);
    play(world);
    alarm(0);
    if (!world.violation().empty()) FAIL() << world.violation() << Advice();
    for (const auto& [what, times] : world.tally()) total[what] += times;
  }
  Advice().clear();
  std::cout << schedules << " schedules from seed " << first_seed << ":\n";
  for (const auto& [what, times] : total) std::cout << "  " << what << ": " << times << '\n';
  if (schedules < usual) return;
  for (const std::string_view goal : goals) EXPECT_TRUE(total.contains(goal)) << "no " << goal;
}

}  // namespace kvhaul::simulation

// The sanitizers call these before they report.
// NOLINTBEGIN(bugprone-reserved-identifier)
extern "C" void __asan_on_error() { kvhaul::simulation::PrintAdvice(); }
extern "C" void __ubsan_on_report() { kvhaul::simulation::PrintAdvice(); }
// NOLINTEND(bugprone-reserved-identifier)
