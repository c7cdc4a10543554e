#include "tests/simulation/world.h"

#include "absl/strings/str_format.h"

namespace kvhaul::simulation {
namespace {

constexpr Duration kEternity = std::chrono::minutes(2);
constexpr int kMostSteps = 1'000'000;  // A livelock need not let time pass.
constexpr int kHazardOdds = 16;

}  // namespace

bool World::Step() {
  if (events_.empty()) return false;
  auto event = events_.extract(events_.begin());
  now_ = event.key();
  event.mapped()();
  return true;
}

void World::RunUntil(std::string_view goal, absl::FunctionRef<bool()> reached) {
  const Time limit = now_ + kEternity;
  for (int steps = 0; violation_.empty() && !reached(); ++steps) {
    if (now_ > limit || steps == kMostSteps || !Step())
      Violate("hang: waited in vain until ", goal);
  }
}

void World::RunFor(Duration duration) {
  const Time end = now_ + duration;
  At(end, [] {});
  RunUntil("time has passed", [&] { return now_ >= end; });
}

bool World::Strikes(std::string_view kind) {
  if (kind != hazard || !dice.OneIn(kHazardOdds)) return false;
  Count(hazard);
  Tell("fault: ", hazard);
  return true;
}

void World::Count(std::string_view what, int64_t times) {
  const auto known = tally_.find(what);
  (known != tally_.end() ? known->second : tally_[std::string(what)]) += times;
}

std::string World::Stamp() const {
  return absl::StrFormat("[%.6f s] ", std::chrono::duration<double>(now_ - Time()).count());
}

}  // namespace kvhaul::simulation
