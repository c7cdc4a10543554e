#include "cli/client/commands.h"

#include "cli/client/client.h"

namespace kvhaul::cli {
namespace {

constexpr size_t kMaxKeyBytes = 1024;

Result<std::string> ParseKey(std::string_view text) {
  if (text.size() > kMaxKeyBytes) return Invalid("a key has at most ", kMaxKeyBytes, " bytes");
  return ParseText(text);
}

Json ToJson(const Client::Entry& entry) {
  return {{"key", entry.key()},
          {"tokens", entry.tokens()},
          {"prefix", entry.prefix()},
          {"bytes", entry.bytes()}};
}

Result<Report> Reported(std::string_view verb, const Result<Client::Entry>& entry) {
  if (!entry.ok()) return entry.status();
  return Report{ToJson(*entry), absl::StrCat(verb, " ", Quoted(entry->key()), ": ", entry->tokens(),
                                             " tokens, ", Bytes(entry->bytes()), "\n")};
}

// What the clients of a node agent share.
class ClientCommand : public Command {
 public:
  Result<Report> Run(bool /*interactive*/) final {
    Result<Report> report = Talk();
    if (report.ok() || report.status().remedy() == Remedy::kReconfigure) return report;
    const Status& error = report.status();
    return Report{
        .json = {{"error", error.message()}, {"retry", error.remedy() == Remedy::kRetryLater}},
        .failure = error.message()};
  }

 protected:
  virtual Result<Report> Talk() = 0;

  std::vector<Flag> Flags(std::vector<Flag> own) {
    own.insert(own.begin(),
               {"--agent", "HOST:PORT", "The node agent", Into(&agent_, Address::Parse), true});
    own.push_back({"--token-file", "FILE", "The agent's secret", Into(&token_, ReadTokenFile)});
    own.push_back({"--timeout", "TIME", "The limit on a transfer or an answer (5m)",
                   Into(&timeout_, ParseTime)});
    return own;
  }
  Flag KeyFlag() {
    return {"--key", "KEY", "Any text of up to 1,024 bytes", Into(&key_, ParseKey), true};
  }
  Flag FileFlag() { return {"FILE", "PATH", "A safetensors file", Into(&file_, ParseText), true}; }

  Result<Client> Connect() const { return ConnectTo(agent_); }
  Result<Client> ConnectTo(const Address& agent) const {
    return Client::Connect(agent, token_, timeout_);
  }
  const std::string& key() const { return key_; }
  const std::string& file() const { return file_; }

 private:
  Address agent_;
  std::string token_;
  std::chrono::milliseconds timeout_ = std::chrono::minutes(5);
  std::string key_;
  std::string file_;
};

class PutCommand : public ClientCommand {
 public:
  Usage Describe() override {
    return {"put", "Store a request from a file in a node agent", Flags({KeyFlag(), FileFlag()})};
  }

 protected:
  Result<Report> Talk() override {
    Result<SafetensorsReader> reader = SafetensorsReader::Open(file());
    if (!reader.ok()) return Within(reader.status(), Quoted(file()));
    KVHAUL_ASSIGN_OR_RETURN(Client client, Connect());
    return Reported("Stored", client.Put(key(), *reader, file()));
  }
};

class GetCommand : public ClientCommand {
 public:
  Usage Describe() override {
    return {"get", "Write a stored request to a file, and leave it stored",
            Flags({KeyFlag(), FileFlag()})};
  }

 protected:
  Result<Report> Talk() override {
    KVHAUL_ASSIGN_OR_RETURN(Client client, Connect());
    return Reported("Wrote", client.Get(key(), file()));
  }
};

class SendCommand : public ClientCommand {
 public:
  Usage Describe() override {
    return {"send", "Stream a stored request to another node agent",
            Flags({KeyFlag(),
                   {"--to", "HOST:PORT", "The other agent", Into(&to_, Address::Parse), true}})};
  }

 protected:
  Result<Report> Talk() override {
    KVHAUL_ASSIGN_OR_RETURN(const Client from, Connect());
    KVHAUL_ASSIGN_OR_RETURN(const Client to, ConnectTo(to_));
    return Reported("Sent", from.Send(key(), to));
  }

 private:
  Address to_;
};

class ListCommand : public ClientCommand {
 public:
  Usage Describe() override { return {"ls", "List the requests in a node agent", Flags({})}; }

 protected:
  Result<Report> Talk() override {
    KVHAUL_ASSIGN_OR_RETURN(const Client client, Connect());
    KVHAUL_ASSIGN_OR_RETURN(const store::Listing listing, client.List());
    Json entries = Json::array();
    std::vector<Row> rows = {{"tokens", "size", "expires in", "key"}};
    for (const Client::Entry& entry : listing.entries()) {
      const double seconds = entry.expires_in_ms() / 1e3;
      entries.emplace_back(ToJson(entry))["expires_in_s"] = seconds;
      rows.push_back({absl::StrCat(entry.tokens()), Bytes(entry.bytes()), Seconds(seconds),
                      Quoted(entry.key())});
    }
    return Report{{{"entries", std::move(entries)}}, Table(rows)};
  }
};

class RemoveCommand : public ClientCommand {
 public:
  Usage Describe() override {
    return {"rm", "Remove a request from a node agent", Flags({KeyFlag()})};
  }

 protected:
  Result<Report> Talk() override {
    KVHAUL_ASSIGN_OR_RETURN(const Client client, Connect());
    return Reported("Removed", client.Remove(key()));
  }
};

}  // namespace

std::unique_ptr<Command> NewPutCommand() { return std::make_unique<PutCommand>(); }
std::unique_ptr<Command> NewGetCommand() { return std::make_unique<GetCommand>(); }
std::unique_ptr<Command> NewSendCommand() { return std::make_unique<SendCommand>(); }
std::unique_ptr<Command> NewListCommand() { return std::make_unique<ListCommand>(); }
std::unique_ptr<Command> NewRemoveCommand() { return std::make_unique<RemoveCommand>(); }

}  // namespace kvhaul::cli
