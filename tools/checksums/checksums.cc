// Measures what checksums cost on the staged path between host pools.
//
// That is less than two runs of `kvhaul bench` differ by. So here receivers with and without them
// take turns, from one sender into the same memory. A second one without shows what noise is left.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <iomanip>
#include <iostream>
#include <numeric>
#include <random>

#include "kvhaul/kvhaul.h"

namespace {

using kvhaul::Agent;
using kvhaul::Checksums;
using kvhaul::Pool;
using kvhaul::Selection;

constexpr int kRounds = 400;
constexpr int kPageSize = 16;
constexpr int kPagesInPool = 256;
constexpr int kPagesInRequest = 64;

kvhaul::Layout Llama8b() {
  kvhaul::Model model{.name = "llama-8b", .layers = 32};
  model.attention = {
      {.layers = std::vector<int>(model.layers), .heads = 8, .key_size = 128, .value_size = 128}};
  std::iota(model.attention[0].layers.begin(), model.attention[0].layers.end(), 0);
  return *kvhaul::Layout::ForModel(model, {.page_size = kPageSize, .pages = kPagesInPool});
}

struct Receiver {
  Receiver(Checksums checksums, const Agent& sender, const Pool& memory)
      : agent(*Agent::Create({.path = kvhaul::Path::kStaged, .checksums = checksums})),
        pool(*agent.Register(memory.layout(), memory.kv_buffers())),
        peer(*agent.Connect(sender.address())) {}

  Agent agent;
  Pool pool;
  kvhaul::Peer peer;
  std::vector<double> seconds;
};

class Contest {
 public:
  Contest() {
    const kvhaul::Buffers buffers = source_.kv_buffers();
    for (size_t i = 0; i < buffers.data_ptrs.size(); ++i) {
      std::generate_n(static_cast<uint64_t*>(buffers.data_ptrs[i]), buffers.lengths[i] / 8,
                      std::ref(random_));
    }
  }

  Receiver Enter(Checksums checksums) const { return {checksums, sender_, destination_}; }

  kvhaul::TransferStats Move(Receiver& receiver) {
    const Selection from = Shuffled();
    const Selection to = Shuffled();
    const std::string key = std::to_string(moved_++);
    const kvhaul::Transfer send = *sender_.Send(key, source_, from);
    const kvhaul::Transfer receive = *receiver.agent.Receive(receiver.peer, key, receiver.pool, to);
    for (const kvhaul::Status& status : {receive.Wait(), send.Wait()}) {
      if (!status.ok()) kvhaul::Die(status);
    }
    if (!SameBytes(from, to)) kvhaul::Die({kvhaul::Code::kDataLoss, "wrong bytes arrived"});
    return receive.stats();
  }

 private:
  Selection Shuffled() {
    std::vector<int32_t> pages(kPagesInPool);
    std::iota(pages.begin(), pages.end(), 0);
    std::ranges::shuffle(pages, random_);
    pages.resize(kPagesInRequest);
    return {.tokens = kPagesInRequest * kPageSize, .pages = std::move(pages)};
  }

  bool SameBytes(const Selection& from, const Selection& to) const {
    const kvhaul::Buffers sent = source_.kv_buffers();
    const kvhaul::Buffers received = destination_.kv_buffers();
    for (size_t i = 0; i < sent.data_ptrs.size(); ++i) {
      const size_t bytes = sent.item_sizes[i];
      for (int page = 0; page < kPagesInRequest; ++page) {
        if (std::memcmp(static_cast<char*>(sent.data_ptrs[i]) + from.pages[page] * bytes,
                        static_cast<char*>(received.data_ptrs[i]) + to.pages[page] * bytes,
                        bytes) != 0) {
          return false;
        }
      }
    }
    return true;
  }

  std::mt19937_64 random_{1};
  Agent sender_ = *Agent::Create({.path = kvhaul::Path::kStaged});
  Pool source_ = *sender_.Allocate(Llama8b(), kvhaul::Memory::kHost);
  Pool destination_ = *Pool::Allocate(Llama8b(), kvhaul::Memory::kHost);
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

}  // namespace

int main() {
  Contest contest;
  std::array receivers = {contest.Enter(Checksums::kNever), contest.Enter(Checksums::kStaged),
                          contest.Enter(Checksums::kNever)};
  kvhaul::TransferStats stats;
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
