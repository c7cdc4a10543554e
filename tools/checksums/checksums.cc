// Measures what checksums cost on the staged path, between host pools or pools on a GPU.
//
// That is less than two runs of `kvhaul bench` differ by. So here receivers with and without them
// take turns, from one sender into the same memory. A second one without shows what noise is left.

#include <algorithm>
#include <array>
#include <cmath>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "kvhaul/kvhaul.h"
#include "tools/checksums/contents.h"

ABSL_FLAG(bool, cuda, false, "Keep both pools on the GPU");
ABSL_FLAG(uint16_t, pages, 64, "How many pages of 2 MiB a request has");

namespace kvhaul::checksums {
namespace {

constexpr int kRounds = 400;
constexpr int kPageSize = 16;
constexpr int kRequestsInPool = 4;

Layout Llama8b(int pages) {
  Model model{.name = "llama-8b", .layers = 32};
  model.attention = {
      {.layers = std::vector<int>(model.layers), .heads = 8, .key_size = 128, .value_size = 128}};
  std::iota(model.attention[0].layers.begin(), model.attention[0].layers.end(), 0);
  return *Layout::ForModel(model, {.page_size = kPageSize, .pages = pages});
}

struct Receiver {
  Receiver(Checksums checksums, const Agent& sender, const Pool& memory)
      : agent(*Agent::Create({.path = Path::kStaged, .checksums = checksums})),
        pool(*agent.Register(memory.layout(), memory.kv_buffers())),
        peer(*agent.Connect(sender.address())) {}

  Agent agent;
  Pool pool;
  Peer peer;
  std::vector<double> seconds;
};

class Contest {
 public:
  Contest(Memory memory, int pages)
      : pages_(pages),
        source_(*sender_.Allocate(Llama8b(kRequestsInPool * pages), memory)),
        destination_(*Pool::Allocate(source_.layout(), memory)) {
    Fill(source_, random_);
    if (SameBytes(source_, Shuffled(), destination_, Shuffled())) {
      Die({Code::kInternal, "the check passes pages that were never sent"});
    }
  }

  Receiver Enter(Checksums checksums) const { return {checksums, sender_, destination_}; }

  TransferStats Move(Receiver& receiver) {
    const Selection from = Shuffled();
    const Selection to = Shuffled();
    const std::string key = std::to_string(moved_++);
    const Transfer send = *sender_.Send(key, source_, from);
    const Transfer receive = *receiver.agent.Receive(receiver.peer, key, receiver.pool, to);
    for (const Status& status : {receive.Wait(), send.Wait()}) {
      if (!status.ok()) Die(status);
    }
    if (!SameBytes(source_, from, destination_, to)) Die({Code::kDataLoss, "wrong bytes arrived"});
    return receive.stats();
  }

 private:
  Selection Shuffled() {
    std::vector<int32_t> pages(size_t{kRequestsInPool} * pages_);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random_);
    pages.resize(pages_);
    return {.tokens = int64_t{pages_} * kPageSize, .pages = std::move(pages)};
  }

  int pages_;
  std::mt19937_64 random_{1};
  Agent sender_ = *Agent::Create({.path = Path::kStaged});
  Pool source_;
  Pool destination_;
  int moved_ = 0;
};

// The median over the rounds, and the two ranks that bound it with 95% confidence.
void Report(const char* name, const Receiver& receiver, const Receiver& baseline) {
  std::vector<double> percents(kRounds);
  std::ranges::transform(receiver.seconds, baseline.seconds, percents.begin(),
                         [](double own, double base) { return 100 * (own / base - 1); });
  std::ranges::sort(percents);
  const int margin = std::ceil(std::sqrt(kRounds));
  std::cout << name << " take " << percents[kRounds / 2] << "% longer (95% interval "
            << percents[kRounds / 2 - margin] << " to " << percents[kRounds / 2 + margin] << ")\n";
}

void Hold(Contest& contest) {
  std::array receivers = {contest.Enter(Checksums::kNever), contest.Enter(Checksums::kStaged),
                          contest.Enter(Checksums::kNever)};
  TransferStats stats;
  for (int i = 0; i < 8; ++i) stats = contest.Move(receivers[i % receivers.size()]);  // Warms up.

  std::array order = {0, 1, 2};
  for (int round = 0; round < kRounds; ++round, std::ranges::next_permutation(order)) {
    for (const int i : order) {
      const std::chrono::duration<double> elapsed = contest.Move(receivers[i]).elapsed;
      receivers[i].seconds.push_back(elapsed.count());
    }
  }
  const auto& [baseline, summed, control] = receivers;
  const double seconds = std::reduce(baseline.seconds.begin(), baseline.seconds.end()) / kRounds;
  std::cout << std::fixed << std::setprecision(1) << kRounds << " rounds of " << (stats.bytes >> 20)
            << " MiB over " << stats.paths.at(0).wire << ", at " << stats.bytes / seconds / 1e9
            << " GB/s without checksums\n";
  Report("With checksums, requests", summed, baseline);
  Report("Without, a second receiver's", control, baseline);
}

}  // namespace
}  // namespace kvhaul::checksums

int main(int argc, char** argv) {
  absl::ParseCommandLine(argc, argv);
  using enum kvhaul::Memory;
  kvhaul::checksums::Contest contest(absl::GetFlag(FLAGS_cuda) ? kDevice : kHost,
                                     absl::GetFlag(FLAGS_pages));
  kvhaul::checksums::Hold(contest);
}
