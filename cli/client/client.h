#ifndef KVHAUL_CLI_CLIENT_CLIENT_H_
#define KVHAUL_CLI_CLIENT_CLIENT_H_

#include <chrono>
#include <string>
#include <vector>

#include "cli/bench/address.h"
#include "cli/client/safetensors.h"
#include "cli/store/questions.pb.h"
#include "kvhaul/agent.h"

namespace kvhaul::cli {

// A connection to a node agent. Each call blocks, and gives the entry that it concerned.
class Client {
 public:
  using Entry = store::Listing::Entry;

  static Result<Client> Connect(const Address& address, const std::string& token,
                                std::chrono::milliseconds timeout);

  Result<Entry> Put(const std::string& key, SafetensorsReader& file, const std::string& path);
  Result<Entry> Get(const std::string& key, const std::string& path);
  // The other agent receives it from this one.
  Result<Entry> Send(const std::string& key, const Client& to) const;
  Result<Entry> Remove(const std::string& key) const;
  Result<store::Listing> List() const;

 private:
  Client(Agent agent, Peer peer, Layout layout, std::chrono::milliseconds timeout);

  Result<store::Listing> Ask(const store::Question& question) const;
  // Fails unless the answer has the key's entry.
  Result<store::Listing> Find(const std::string& key, bool remove = false) const;

  Agent agent_;
  Peer peer_;
  Layout layout_;
  std::chrono::milliseconds timeout_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_CLIENT_CLIENT_H_
