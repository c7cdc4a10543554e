#include "cli/client/client.h"

#include "base/status_macros.h"
#include "cli/client/request_file.h"
#include "cli/store/tool_name.h"
#include "cli/text.h"

namespace kvhaul::cli {
namespace {

constexpr std::chrono::milliseconds kConnectTimeout = std::chrono::seconds(5);

}  // namespace

Client::Client(Agent agent, Peer peer, Layout layout, std::chrono::milliseconds timeout)
    : agent_(std::move(agent)),
      peer_(std::move(peer)),
      layout_(std::move(layout)),
      timeout_(timeout) {}

Result<Client> Client::Connect(const Address& address, const std::string& token,
                               std::chrono::milliseconds timeout) {
  // The node agent dials back to fetch what is put.
  KVHAUL_ASSIGN_OR_RETURN(const Address listen, address.LocalEnd());
  KVHAUL_ASSIGN_OR_RETURN(Agent agent, Agent::Create({.instance = NewToolName("client"),
                                                      .listen = listen.ToString(),
                                                      .token = token}));
  KVHAUL_ASSIGN_OR_RETURN(
      Peer peer,
      agent.Connect(address.ToString(), {.timeout = std::min(timeout, kConnectTimeout)}));
  // A node agent that is starting answers only once it has its pool.
  store::Question nothing;
  nothing.set_find("");
  KVHAUL_RETURN_IF_ERROR(peer.Ask(nothing.SerializeAsString(), timeout).status());
  KVHAUL_ASSIGN_OR_RETURN(PeerInfo info, peer.Describe());
  return Client(std::move(agent), std::move(peer), std::move(info.pools[PoolOptions().name]),
                timeout);
}

Result<store::Listing> Client::Ask(const store::Question& question) const {
  KVHAUL_ASSIGN_OR_RETURN(const std::string answer,
                          peer_.Ask(question.SerializeAsString(), timeout_));
  store::Listing listing;
  if (listing.ParseFromString(answer)) return listing;
  return Error(Code::kFailedPrecondition, peer_.address(), " does not answer as a node agent does");
}

Result<store::Listing> Client::Find(const std::string& key, bool remove) const {
  store::Question question;
  remove ? question.set_remove(key) : question.set_find(key);
  KVHAUL_ASSIGN_OR_RETURN(store::Listing listing, Ask(question));
  if (!listing.entries().empty()) return listing;
  return Error(Code::kAborted, "the node agent at ", peer_.address(), " has no key ", Quoted(key));
}

Result<Client::Entry> Client::Put(const std::string& key, SafetensorsReader& file,
                                  const std::string& path) {
  const Result<RequestFile> request = RequestFile::Read(agent_, layout_, file);
  if (!request.ok()) return Within(request.status(), Quoted(path));
  KVHAUL_ASSIGN_OR_RETURN(const Transfer park,
                          agent_.Park(peer_, key, request->pool, request->selection,
                                      {.attachment = request->attachment, .timeout = timeout_}));
  KVHAUL_RETURN_IF_ERROR(park.Wait());
  Entry entry;
  entry.set_key(key);
  entry.set_tokens(request->selection.tokens);
  entry.set_prefix(request->selection.prefix);
  entry.set_bytes(park.stats().bytes);
  return entry;
}

Result<Client::Entry> Client::Get(const std::string& key, const std::string& path) {
  KVHAUL_ASSIGN_OR_RETURN(const store::Listing found, Find(key));
  const Entry& entry = found.entries(0);
  KVHAUL_ASSIGN_OR_RETURN(RequestFile request,
                          RequestFile::Allocate(agent_, layout_, entry.tokens(), entry.prefix()));
  KVHAUL_ASSIGN_OR_RETURN(
      const Transfer receive,
      agent_.Receive(peer_, key, request.pool, request.selection, {.timeout = timeout_}));
  KVHAUL_RETURN_IF_ERROR(receive.Wait());
  request.attachment = receive.attachment();
  KVHAUL_RETURN_IF_ERROR(request.Write(path));
  return entry;
}

Result<Client::Entry> Client::Send(const std::string& key, const Client& to) const {
  KVHAUL_ASSIGN_OR_RETURN(const store::Listing found, Find(key));
  store::Question question;
  store::Question::Fetch& fetch = *question.mutable_fetch();
  *fetch.mutable_entry() = found.entries(0);
  fetch.set_from(found.address());
  fetch.set_timeout_ms(timeout_.count());
  // The fetch's own error says more than that the answer is late.
  KVHAUL_RETURN_IF_ERROR(
      to.peer_.Ask(question.SerializeAsString(), timeout_ + kConnectTimeout).status());
  return found.entries(0);
}

Result<Client::Entry> Client::Remove(const std::string& key) const {
  KVHAUL_ASSIGN_OR_RETURN(const store::Listing removed, Find(key, /*remove=*/true));
  return removed.entries(0);
}

Result<store::Listing> Client::List() const {
  store::Question question;
  question.set_list(true);
  return Ask(question);
}

}  // namespace kvhaul::cli
