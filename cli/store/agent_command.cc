#include "cli/store/agent_command.h"

#include <poll.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include <array>
#include <climits>
#include <csignal>

#include "base/descriptor.h"
#include "cli/deployment.h"
#include "cli/flag_file.h"
#include "cli/store/pages.h"
#include "cli/store/tool_name.h"

namespace kvhaul::cli {
namespace {

using Clock = Store::Clock;

// Call it before any thread starts, so that all of them leave these signals to the descriptor.
Descriptor CatchStopSignals() {
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  return Descriptor(signalfd(-1, &signals, SFD_CLOEXEC | SFD_NONBLOCK));
}

// Until a signal, and then until its transfers are over, the time is up, or another signal comes.
void Serve(const Agent& agent, Store& store, const Descriptor& signals,
           Clock::duration drain_time) {
  std::optional<Clock::time_point> end;
  while (true) {
    const Clock::time_point due = store.Turn();
    if (end && (!store.busy() || Clock::now() >= *end)) return;
    const auto wait = std::chrono::ceil<std::chrono::milliseconds>(
        std::min(due, end.value_or(due)) - Clock::now());
    std::array<pollfd, 2> watched = {{{agent.completion_fd(), POLLIN}, {signals.get(), POLLIN}}};
    poll(watched.data(), watched.size(), std::max<int>(wait.count(), 0));
    signalfd_siginfo signal;
    if (read(signals.get(), &signal, sizeof(signal)) <= 0) continue;
    if (end) return;
    end = Clock::now() + drain_time;
    store.Drain();
  }
}

class AgentCommand : public Command {
 public:
  Usage Describe() override {
    std::vector<Flag> flags = deployment_.ModelFlags();
    const auto memories = OneOf<Memory>({{"host", Memory::kHost}, {"cuda", Memory::kDevice}});
    flags.insert(
        flags.end(),
        {{"--capacity", "SIZE", "The most memory that its pool takes, such as 64GiB",
          Into(&capacity_, ParseSize)},
         {"--max-requests", "N", "How many requests have room for state and windows",
          Into(&requests_, CountUpTo(kMaxEntries))},
         {"--memory", "KIND", "host (the default) or cuda", Into(&memory_, memories)},
         {"--listen", "HOST:PORT", "Where peers connect (127.0.0.1:0)",
          Into(&listen_, Address::Parse)},
         {"--advertise", "HOST:PORT", "Where they reach it, if not there",
          Into(&advertise_, Address::Parse)},
         {"--http", "HOST:PORT", "Serve /healthz, /status and /metrics",
          Into(&http_, Address::Parse)},
         {"--ttl", "TIME", "How long an entry is kept (10m)", Into(&time_to_live_, ParseTime)},
         {"--drain-time", "TIME", "How long SIGTERM waits for transfers (30s)",
          Into(&drain_time_, ParseTime)},
         {"--token-file", "FILE", "A secret that peers and clients must have",
          Into(&token_, ReadTokenFile)}});
    return {"agent", "Run the node agent, which keeps parked requests in memory",
            WithFlagFile(std::move(flags))};
  }

  Result<Report> Run(bool /*interactive*/) override {
    if (deployment_.model.layers == 0) return Invalid("--model is required");
    if (capacity_ == 0) return Invalid("--capacity is required");
    if (listen_.port == 0 && advertise_ && advertise_->port != 0)
      return Invalid("--advertise names a port, so --listen must name the one that it leads to");
    KVHAUL_ASSIGN_OR_RETURN(const Layout layout, LayoutWithin(capacity_, deployment_.model,
                                                              deployment_.kv_dtype, requests_));
    const Descriptor signals = CatchStopSignals();
    KVHAUL_ASSIGN_OR_RETURN(Agent agent, Agent::Create({.instance = NewToolName("agent"),
                                                        .listen = listen_.ToString(),
                                                        .advertise = Advertised(),
                                                        .token = token_,
                                                        .store = true}));
    KVHAUL_ASSIGN_OR_RETURN(const Pool pool, agent.Allocate(layout, memory_));
    Store store(agent, pool, time_to_live_);

    KVHAUL_ASSIGN_OR_RETURN(const Address advertised, Address::Parse(agent.address()));
    const std::string bound =
        (listen_.port != 0 ? listen_ : listen_.WithPort(advertised.port)).ToString();
    Report ready = {{{"listen", bound}}, "ready listen=" + bound};
    std::unique_ptr<HttpServer> http;
    if (http_) {
      KVHAUL_ASSIGN_OR_RETURN(http, HttpServer::Start(*http_, PagesOf(agent, pool, store)));
      ready.json["http"] = http->address().ToString();
      ready.text += " http=" + http->address().ToString();
    }
    ready.text += "\n";
    report_early(ready);
    Serve(agent, store, signals, drain_time_);
    return Report();
  }

 private:
  // Other agents fetch from this address, so it cannot be a wildcard.
  std::string Advertised() const {
    if (advertise_) return advertise_->ToString();
    if (listen_.host != "0.0.0.0" && listen_.host != "::") return {};
    std::array<char, HOST_NAME_MAX + 1> name = {};
    gethostname(name.data(), HOST_NAME_MAX);
    return Address{name.data()}.ToString();
  }

  Deployment deployment_;
  int64_t capacity_ = 0;
  std::optional<int64_t> requests_;
  Memory memory_ = Memory::kHost;
  Address listen_;
  std::optional<Address> advertise_;
  std::optional<Address> http_;
  std::chrono::milliseconds time_to_live_ = std::chrono::minutes(10);
  std::chrono::milliseconds drain_time_ = std::chrono::seconds(30);
  std::string token_;
};

}  // namespace

std::unique_ptr<Command> NewAgentCommand() { return std::make_unique<AgentCommand>(); }

}  // namespace kvhaul::cli
