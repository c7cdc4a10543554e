// Replays a trace through prefill instances, their node agents and decode instances. The scripts
// beside this file start it, and docs/cluster.md is its manual.

#include <fstream>
#include <iostream>
#include <string>

#include "CLI/CLI.hpp"
#include "absl/strings/ascii.h"
#include "examples/cluster/router.h"
#include "examples/cluster/trace.h"
#include "examples/cluster/worker.h"
#include "kvhaul/kvhaul.h"

namespace {

constexpr int kBadInput = 2;

int Fail(const kvhaul::Status& status) {
  std::cerr << "replay: " << status.message() << '\n';
  return status.remedy() == kvhaul::Remedy::kReconfigure ? kBadInput : 1;
}

}  // namespace

int main(int argc, char** argv) {
  auto self = kvhaul::AgentOptions::FromLauncher();
  if (!self.ok()) return Fail(self.status());
  replay::RouterOptions router_options;
  replay::WorkerOptions worker = {.max_tokens = 1024};
  std::string trace_path;
  std::string token_file;
  int requests = 60;

  CLI::App app("Replays a trace on a cluster.");
  app.require_subcommand(1)->option_defaults()->always_capture_default();
  CLI::App* router = app.add_subcommand("router", "Hand out the requests, and print the results");
  CLI::App* prefill = app.add_subcommand("prefill", "Make caches and park them in a node agent");
  CLI::App* decode = app.add_subcommand("decode", "Fetch caches and check them");
  const CLI::Range positive(1, 1 << 24);
  router->add_option("trace", trace_path, "In Mooncake's format; made up by default");
  router->add_option("--listen", self->listen, "HOST:PORT")->required();
  router->add_option("--requests", requests, "How many to replay")->check(positive);
  router->add_option("--instances", router_options.instances, "To wait for")->check(positive);
  router->add_option("--overdue-ms", router_options.overdue_ms, "For one job")->check(positive);
  router->add_option("--give-up-ms", router_options.give_up_ms, "With none served")
      ->check(positive);
  router->add_option("--kill", router_options.kill, "A process to kill halfway")
      ->allow_extra_args(false)
      ->check(positive);
  prefill->add_option("--leader", self->leader, "HOST:PORT of rank 0")->required();
  prefill->add_option("--agent", worker.store, "HOST:PORT of the node agent")->required();
  decode->add_option("--listen", self->listen, "HOST:PORT")->required();
  decode->add_flag_callback(
      "--staged", [&] { self->path = kvhaul::Path::kStaged; }, "Never map or read a peer's memory");
  for (CLI::App* role : {prefill, decode}) {
    role->add_option("--name", self->instance, "Of this instance")->required();
    role->add_option("--router", worker.router, "HOST:PORT")->required();
    role->add_option("--model", worker.model, "As for the node agents");
  }
  for (CLI::App* role : {router, prefill, decode}) {
    role->add_option("--max-tokens", worker.max_tokens, "Longer requests are clipped")
        ->check(positive);
    role->add_option("--token-file", token_file, "As for the node agents")
        ->check(CLI::ExistingFile);
  }
  try {
    app.parse(argc, argv);
  } catch (const CLI::ParseError& error) {
    return app.exit(error) == 0 ? 0 : kBadInput;
  }
  std::getline(std::ifstream(token_file), self->token);
  absl::StripAsciiWhitespace(&self->token);

  if (!router->parsed()) return Fail(replay::RunWorker(*self, worker));
  const auto trace = replay::LoadTrace(trace_path, requests, worker.max_tokens);
  if (!trace.ok()) return Fail(trace.status());
  auto agent = kvhaul::Agent::Create(
      {.instance = "router", .listen = self->listen, .token = self->token, .store = true});
  if (!agent.ok()) return Fail(agent.status());
  return replay::RunRouter(*agent, *trace, router_options) ? 0 : 1;
}
