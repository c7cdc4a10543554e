#include "cli/doctor/doctor.h"

#include <cstdlib>
#include <optional>

#include "absl/strings/string_view.h"
#include "cli/bench/address.h"
#include "cli/doctor/advice.h"

namespace kvhaul::cli {
namespace {

// The same facts for a person and for a script.
struct Findings {
  std::vector<Row> rows;
  Json json = Json::object();
};

void AddDevices(const Machine& machine, Findings& findings) {
  Json& gpus = findings.json["gpus"] = Json::array();
  if (machine.gpus.empty()) findings.rows.push_back({"GPUs", "none"});
  for (const Machine::Gpu& gpu : machine.gpus) {
    findings.rows.push_back({absl::StrCat("GPU ", gpus.size()),
                             absl::StrCat(gpu.name, ", ", Bytes(gpu.bytes),
                                          gpu.nearest_nics.empty() ? "" : ", nearest to ",
                                          absl::StrJoin(gpu.nearest_nics, ", "))});
    gpus.push_back(
        {{"name", gpu.name}, {"bytes", gpu.bytes}, {"nearest_rdma_devices", gpu.nearest_nics}});
  }
  Json& nics = findings.json["rdma_devices"] = Json::array();
  bool gpudirect = false;
  if (machine.nics.empty()) findings.rows.push_back({"RDMA devices", "none"});
  for (const Machine::Nic& nic : machine.nics) {
    findings.rows.push_back({"RDMA device", nic.name + (nic.gpudirect ? ", with GPUDirect" : "")});
    nics.push_back({{"name", nic.name}, {"gpudirect", nic.gpudirect}});
    gpudirect |= nic.gpudirect;
  }
  findings.rows.push_back({"GPUDirect", gpudirect ? "yes" : "no"});
  findings.json["gpudirect"] = gpudirect;
}

void AddSoftware(const Machine& machine, Findings& findings) {
  const std::optional<int64_t>& limit = machine.locked_memory_limit;
  findings.rows.push_back({"locked memory", limit ? Bytes(*limit) : "unlimited"});
  findings.json["locked_memory_limit"] = limit ? Json(*limit) : Json();
  findings.rows.push_back(
      {"UCX", machine.ucx_version + ": " + absl::StrJoin(machine.ucx_transports, ", ")});
  findings.json["ucx"] = {{"version", machine.ucx_version}, {"transports", machine.ucx_transports}};
  const Result<std::string>& nccl = machine.nccl_version;
  findings.rows.push_back(
      {"NCCL", nccl.ok() ? *nccl + ", used only when forced" : nccl.status().message()});
  findings.json["nccl"] =
      nccl.ok() ? Json{{"version", *nccl}} : Json{{"error", nccl.status().message()}};
}

void AddPath(const char* key, const char* label, const Forecast& forecast, Findings& findings) {
  findings.rows.push_back(
      {label, absl::StrCat(NameOf(forecast.path), " over ", forecast.wire, ": ", forecast.reason)});
  findings.json["paths"][key] = {
      {"path", NameOf(forecast.path)}, {"wire", forecast.wire}, {"reason", forecast.reason}};
}

class DoctorCommand : public Command {
 public:
  Usage Describe() override {
    return {"doctor",
            "Show what this machine offers, and which path a transfer would take",
            {{"--peer", "HOST:PORT", "Also connect to the leader of an instance",
              Into(&peer_, Address::Parse)},
             {"--token-file", "FILE", "The peer's secret", Into(&token_, ReadTokenFile)},
             {"--timeout", "TIME", "The limit on connecting (5s)", Into(&timeout_, ParseTime)}}};
  }

  Result<Report> Run(bool /*interactive*/) override {
    const Machine machine = Machine::Survey();
    Findings findings;
    AddDevices(machine, findings);
    AddSoftware(machine, findings);
    AddPath("same_machine", "on this machine", WithinMachine(machine), findings);
    AddPath("other_machine", "from another", BetweenMachines(machine, {}), findings);
    std::string wire;
    if (peer_) {
      KVHAUL_ASSIGN_OR_RETURN(const PeerInfo peer, Visit());
      findings.rows.push_back(
          {"peer", absl::StrCat(Quoted(peer.instance), ", with ", peer.ranks, " rank(s), on ",
                                peer.same_machine ? "this" : "another", " machine, reached over ",
                                peer.wire)});
      findings.json["peer"] = {{"instance", peer.instance},
                               {"ranks", peer.ranks},
                               {"same_machine", peer.same_machine},
                               {"wire", peer.wire}};
      if (!peer.same_machine) wire = peer.wire;
      AddPath("peer", "from the peer",
              peer.same_machine ? WithinMachine(machine) : BetweenMachines(machine, wire),
              findings);
    }
    const std::vector<std::string> advice =
        Advise(machine, wire, absl::NullSafeStringView(std::getenv("UCX_TLS")));
    findings.json["advice"] = advice;
    std::string text = Table(findings.rows);
    for (const std::string& line : advice) absl::StrAppend(&text, "\n", line, "\n");
    return Report{std::move(findings.json), std::move(text)};
  }

 private:
  Result<PeerInfo> Visit() const {
    KVHAUL_ASSIGN_OR_RETURN(const Address listen, peer_->ListenerToReach());
    KVHAUL_ASSIGN_OR_RETURN(
        Agent agent, Agent::Create({.listen = listen.ToString(), .token = token_, .threads = 1}));
    KVHAUL_ASSIGN_OR_RETURN(const Peer peer,
                            agent.Connect(peer_->ToString(), {.timeout = timeout_}));
    return peer.Describe();
  }

  std::optional<Address> peer_;
  std::string token_;
  std::chrono::milliseconds timeout_ = std::chrono::seconds(5);
};

}  // namespace

std::unique_ptr<Command> NewDoctorCommand() { return std::make_unique<DoctorCommand>(); }

}  // namespace kvhaul::cli
