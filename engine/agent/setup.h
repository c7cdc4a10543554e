// From an agent's options to where it listens and who it says it is.

#ifndef KVHAUL_ENGINE_AGENT_SETUP_H_
#define KVHAUL_ENGINE_AGENT_SETUP_H_

#include "engine/protocol/context.h"
#include "kvhaul/agent.h"
#include "transport/ucx/context.h"

namespace kvhaul::engine {

absl::Status CheckOptions(const AgentOptions& options);
int LanesFor(const AgentOptions& options);
absl::StatusOr<transport::Site> SiteOf(const AgentOptions& options);
absl::StatusOr<NodeConfig> ConfigFor(const AgentOptions& options, const transport::Address& bound);

absl::Status CheckAttachment(std::string_view attachment);
// A positive time, cut down to what a clock can add.
absl::StatusOr<Duration> CheckTimeout(std::string_view name, std::chrono::milliseconds timeout);

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_AGENT_SETUP_H_
