#include "cli/bench/bench.h"

#include <iostream>
#include <thread>
#include <tuple>
#include <utility>

#include "cli/bench/options.h"
#include "cli/bench/sides.h"

namespace kvhaul::cli {
namespace {

Result<Report> ConnectAndDecode(const Job& job, const Address& peer) {
  KVHAUL_ASSIGN_OR_RETURN(Link link, Link::Connect(job, peer));
  return RunDecode(job, std::move(link), peer);
}

class BenchCommand : public Command {
 public:
  Usage Describe() override {
    return {"bench", "Move requests between processes, check every byte, and report the speed",
            options_.Flags()};
  }

  Result<Report> Run(bool interactive) override {
    KVHAUL_ASSIGN_OR_RETURN(Job job, options_.ToJob());
    job.progress = interactive;
    if (options_.role == Role::kDecode) {
      std::cerr << "kvhaul: connecting to " + options_.peer->ToString() + "\n";
      return ConnectAndDecode(job, *options_.peer);
    }

    KVHAUL_ASSIGN_OR_RETURN(Link link, Link::Listen(job));
    if (options_.role == Role::kPrefill) {
      std::cerr << "kvhaul: listening on " + link.address() + "\n";
      return RunPrefill(job, std::move(link));
    }

    // The decode side hears of prefill's errors over the link, and reports them.
    KVHAUL_ASSIGN_OR_RETURN(const Address address, Address::Parse(link.address()));
    const std::jthread prefill([&] { std::ignore = RunPrefill(job, std::move(link)); });
    return ConnectAndDecode(job, address);
  }

 private:
  BenchOptions options_;
};

}  // namespace

std::unique_ptr<Command> NewBenchCommand() { return std::make_unique<BenchCommand>(); }

}  // namespace kvhaul::cli
