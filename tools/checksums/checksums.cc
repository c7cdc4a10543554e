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

#include "absl/flags/flag.h"
#include "absl/flags/parse.h"
#include "absl/flags/reflection.h"
#include "kvhaul/kvhaul.h"
#include "tools/checksums/contents.h"
#include "tools/checksums/sender.h"
#include "tools/checksums/workload.h"

ABSL_FLAG(bool, from_gpu, false, "Keep the source's pool on the GPU");
ABSL_FLAG(bool, to_gpu, false, "Keep the destination's pool on the GPU");
ABSL_FLAG(bool, fp32, false, "Use elements of 4 bytes, as states do, and not of 2");
ABSL_FLAG(uint16_t, pages, 64, "How many pages a request has");
ABSL_FLAG(uint16_t, page_size, 16, "How many tokens a page has");
ABSL_FLAG(uint16_t, heads, 1, "How many heads a layer has");
ABSL_FLAG(uint16_t, row_words, 256, "How many words of 8 bytes a token's keys have in a head");
ABSL_FLAG(std::string, from_order, "PHD",
          "The order of the axes in the source's pages; L for layers");
ABSL_FLAG(std::string, to_order, "PHD", "The same for the destination's pages");

namespace kvhaul::checksums {
namespace {

constexpr int kRounds = 400;

struct Receiver {
  Receiver(Checksums checksums, const std::string& sender, const Pool& memory)
      : agent(*Agent::Create({.path = Path::kStaged, .checksums = checksums})),
        pool(*agent.Register(memory.layout(), memory.kv_buffers())),
        peer(*agent.Connect(sender)) {}

  Agent agent;
  Pool pool;
  Peer peer;
  std::vector<double> seconds;
};

class Contest {
 public:
  explicit Contest(const Workload& workload) : workload_(workload) {
    Fill(like_source_);
    if (HasArrived(Workload(workload).Next()))
      Die({Code::kInternal, "unsent pages pass the check"});
  }

  Receiver Enter(Checksums checksums) const { return {checksums, sender_, destination_}; }

  TransferStats Move(Receiver& receiver) {
    const Request request = workload_.Next();
    const Transfer receive =
        *receiver.agent.Receive(receiver.peer, request.key, receiver.pool, request.to);
    if (const Status status = receive.Wait(); !status.ok()) Die(status);
    if (!HasArrived(request)) Die({Code::kDataLoss, "wrong bytes arrived"});
    return receive.stats();
  }

 private:
  Pool NewDestination() const {
    const End& to = workload_.setting().to;
    return *Pool::Allocate(workload_.layout(to), to.memory);
  }

  bool HasArrived(const Request& request) const {
    return SameBytes(like_source_, request.from, destination_, request.to);
  }

  Workload workload_;
  std::string sender_ = StartSender(workload_);
  Pool like_source_ = NewDestination();
  Pool destination_ = NewDestination();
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

void Hold(const Workload& workload) {
  Contest contest(workload);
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
  for (const auto* size : {&FLAGS_pages, &FLAGS_page_size, &FLAGS_heads, &FLAGS_row_words}) {
    if (absl::GetFlag(*size) != 0) continue;
    std::cerr << "--" << absl::GetFlagReflectionHandle(*size).Name() << " must be at least 1\n";
    return 2;
  }
  for (const auto* order : {&FLAGS_from_order, &FLAGS_to_order}) {
    std::string axes = absl::GetFlag(*order);
    std::ranges::sort(axes);
    if (axes == "DHP" || axes == "DHLP") continue;
    std::cerr << "--" << absl::GetFlagReflectionHandle(*order).Name()
              << " must have each of P, H and D once, and may have L\n";
    return 2;
  }
  using enum kvhaul::Memory;
  kvhaul::checksums::Hold(kvhaul::checksums::Workload({
      .from = {absl::GetFlag(FLAGS_from_gpu) ? kDevice : kHost, absl::GetFlag(FLAGS_from_order)},
      .to = {absl::GetFlag(FLAGS_to_gpu) ? kDevice : kHost, absl::GetFlag(FLAGS_to_order)},
      .dtype = absl::GetFlag(FLAGS_fp32) ? kvhaul::DType::kFp32 : kvhaul::DType::kBf16,
      .heads = absl::GetFlag(FLAGS_heads),
      .row_words = absl::GetFlag(FLAGS_row_words),
      .page_size = absl::GetFlag(FLAGS_page_size),
      .pages = absl::GetFlag(FLAGS_pages),
  }));
}
