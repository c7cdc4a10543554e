#include "cli/plan/plan.h"

#include <utility>

#include "cli/deployment.h"
#include "cli/plan/picture.h"

namespace kvhaul::cli {
namespace {

class PlanCommand : public Command {
 public:
  Usage Describe() override {
    std::vector<Flag> flags = deployment_.Flags();
    flags.push_back({"--tokens", "N", "The length of the request (8192)",
                     Into(&tokens_, CountUpTo(kMaxTokens))});
    return {"plan", "Show which rank sends what to which, without moving anything", flags};
  }

  Result<Report> Run(bool /*interactive*/) override {
    if (deployment_.model.layers == 0) return Invalid("plan needs --model");
    KVHAUL_ASSIGN_OR_RETURN(const auto sources, deployment_.Layouts(Role::kPrefill));
    KVHAUL_ASSIGN_OR_RETURN(const auto destinations, deployment_.Layouts(Role::kDecode));
    KVHAUL_ASSIGN_OR_RETURN(const Layout whole, deployment_.Unsharded());
    KVHAUL_ASSIGN_OR_RETURN(const auto routes, Plan(sources, destinations, tokens_));

    Json json_routes = Json::array();
    for (const RoutePlan& route : routes) {
      json_routes.push_back(
          {{"from", route.from}, {"to", route.to}, {"bytes", route.bytes}, {"runs", route.runs}});
    }
    const std::vector<Row> summary = {
        {"model", whole.model},
        {"cache", absl::StrCat(Bytes(whole.BytesPerToken()), " a token, and ",
                               Bytes(whole.StateBytes()), " of state a request")},
        {"request", absl::StrCat(tokens_, " tokens, ", Bytes(whole.RequestBytes(tokens_)))},
        {"prefill", deployment_.prefill.ToString()},
        {"decode", deployment_.decode.ToString()},
    };
    return Report{
        .json = {{"model", whole.model},
                 {"prefill", deployment_.prefill.ToString()},
                 {"decode", deployment_.decode.ToString()},
                 {"tokens", tokens_},
                 {"bytes_per_token", whole.BytesPerToken()},
                 {"state_bytes", whole.StateBytes()},
                 {"request_bytes", whole.RequestBytes(tokens_)},
                 {"routes", std::move(json_routes)},
                 {"groups", Json::parse(whole.ToJson()).at("groups")}},
        .text = absl::StrCat(Table(summary), "\n", DrawRoutes(sources, destinations, routes))};
  }

 private:
  Deployment deployment_;
  int64_t tokens_ = kDefaultTokens;
};

}  // namespace

std::unique_ptr<Command> NewPlanCommand() { return std::make_unique<PlanCommand>(); }

}  // namespace kvhaul::cli
