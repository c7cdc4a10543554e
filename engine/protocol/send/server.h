#ifndef KVHAUL_ENGINE_PROTOCOL_SEND_SERVER_H_
#define KVHAUL_ENGINE_PROTOCOL_SEND_SERVER_H_

#include <list>
#include <map>
#include <memory>
#include <optional>

#include "engine/protocol/send/desk.h"
#include "engine/protocol/send/leader.h"
#include "engine/protocol/send/membership.h"
#include "engine/protocol/send/outlet.h"

namespace kvhaul::engine {

// The sending half of an agent: the links that others opened to it, and its place in its instance.
class Server final : private Link::Owner {
 public:
  Server(Context& context, Offers& offers);
  Server(const Server&) = delete;
  Server& operator=(const Server&) = delete;
  ~Server();

  void Accept(std::unique_ptr<Channel> channel);
  void AddPool(const LocalPool& pool);
  void RemovePool(const LocalPool& pool);
  Desk& desk() { return desk_; }

 private:
  struct Caller {
    std::unique_ptr<Link> link;
    std::shared_ptr<Outlet> outlet;
  };
  struct Cache {
    std::string name;
    std::shared_ptr<const Layout> layout;
  };

  absl::Status OnUp(Link&) override { return absl::OkStatus(); }
  absl::Status OnMessage(Link& link, wire::Message& message) override;
  void OnDown(Link& link, const absl::Status& cause) override;
  void Advertise();

  Context& context_;
  Offers& offers_;
  Desk desk_;
  std::optional<Leader> leader_;
  std::optional<Membership> membership_;
  std::map<uint64_t, Cache> caches_;  // By pool.
  std::list<Caller> callers_;
  std::map<const Link*, std::list<Caller>::iterator> by_link_;
};

}  // namespace kvhaul::engine

#endif  // KVHAUL_ENGINE_PROTOCOL_SEND_SERVER_H_
