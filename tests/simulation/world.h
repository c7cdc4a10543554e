#ifndef KVHAUL_TESTS_SIMULATION_WORLD_H_
#define KVHAUL_TESTS_SIMULATION_WORLD_H_

#include <cstdint>
#include <map>
#include <ostream>
#include <string>
#include <string_view>

#include "absl/functional/any_invocable.h"
#include "absl/functional/function_ref.h"
#include "absl/strings/str_cat.h"
#include "engine/protocol/io.h"
#include "tests/support/dice.h"

namespace kvhaul::simulation {

using engine::Duration;
using engine::Time;
using test::Dice;
using Task = absl::AnyInvocable<void()>;

// How often each thing of note has happened.
using Tally = std::map<std::string, int64_t, std::less<>>;

// What can befall a single operation.
inline constexpr std::string_view kDamagedChunk = "damaged chunk";
inline constexpr std::string_view kDamagedRead = "damaged read";
inline constexpr std::string_view kLostData = "lost chunk or read";
inline constexpr std::string_view kFailedCopy = "failed copy";
inline constexpr std::string_view kFailedMapping = "failed mapping";

// The longest that each kind of step takes.
struct Pace {
  Duration control = std::chrono::microseconds(50);
  Duration data = control;
  Duration copy = control;
  Duration engine = control;
};

// The time, the luck and the verdict of one schedule. All that happens follows from the seed.
class World {
 public:
  // `story`, if there is one, gets a line for each step.
  explicit World(uint64_t seed, std::ostream* story = nullptr) : dice(seed), story_(story) {}

  Time now() const { return now_; }
  // Tasks for the same time run in the order given.
  void At(Time time, Task task) { events_.emplace(time, std::move(task)); }
  void After(Duration delay, Task task) { At(now_ + delay, std::move(task)); }
  void Within(Duration longest, Task task) { After(dice.UpTo(longest), std::move(task)); }

  // Runs the next task, if there is one.
  bool Step();
  // Stops early at a violation. It is one if `goal` takes longer than every timeout together.
  void RunUntil(std::string_view goal, absl::FunctionRef<bool()> reached);
  void RunFor(Duration duration);

  bool Strikes(std::string_view kind);
  void Count(std::string_view what, int64_t times = 1);
  const Tally& tally() const { return tally_; }

  bool telling() const { return story_ != nullptr; }
  template <typename... Parts>
  void Tell(const Parts&... parts) {
    if (telling()) *story_ << Stamp() << absl::StrCat(parts...) << '\n' << std::flush;
  }

  // Only the first counts, since the rest follow from it.
  template <typename... Parts>
  void Violate(const Parts&... parts) {
    if (violation_.empty()) violation_ = absl::StrCat(Stamp(), parts...);
  }
  const std::string& violation() const { return violation_; }

  Dice dice;
  Pace pace;
  std::string_view hazard;  // The one that may strike, if any.

 private:
  std::string Stamp() const;

  std::ostream* story_;
  Time now_;
  std::multimap<Time, Task> events_;
  Tally tally_;
  std::string violation_;
};

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_WORLD_H_
