// AgentOptions::FromLauncher.

#include <cstdlib>

#include "absl/strings/numbers.h"
#include "absl/strings/string_view.h"
#include "engine/status.h"
#include "kvhaul/agent.h"

namespace kvhaul {
namespace {

struct Launcher {
  const char* rank;
  const char* ranks;
};

// Each may run within those after it. A Slurm batch script has a task's id too, but no step.
constexpr Launcher kLaunchers[] = {{"RANK", "WORLD_SIZE"},
                                   {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                   {"PMI_RANK", "PMI_SIZE"},
                                   {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

}  // namespace

Result<AgentOptions> AgentOptions::FromLauncher() {
  AgentOptions options;
  for (const Launcher& launcher : kLaunchers) {
    const std::string_view rank = absl::NullSafeStringView(std::getenv(launcher.rank));
    const std::string_view ranks = absl::NullSafeStringView(std::getenv(launcher.ranks));
    if (rank.empty() || ranks.empty()) continue;
    if (absl::SimpleAtoi(rank, &options.rank) && absl::SimpleAtoi(ranks, &options.ranks) &&
        options.rank >= 0 && options.rank < options.ranks) {
      break;
    }
    return engine::ToPublic(engine::Invalid(launcher.rank, "=", engine::Quoted(rank),
                                            " is not a rank of ", launcher.ranks, "=",
                                            engine::Quoted(ranks)));
  }
  return options;
}

}  // namespace kvhaul
