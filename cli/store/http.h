#ifndef KVHAUL_CLI_STORE_HTTP_H_
#define KVHAUL_CLI_STORE_HTTP_H_

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <thread>

#include "cli/bench/address.h"

namespace httplib {
class Server;
}

namespace kvhaul::cli {

struct Page {
  int status = 200;
  std::string content_type;
  std::string body;
};

// Serves pages on threads of its own until it is destroyed.
class HttpServer {
 public:
  using Pages = std::map<std::string, std::function<Page()>>;  // By path.

  static Result<std::unique_ptr<HttpServer>> Start(const Address& address, const Pages& pages);

  HttpServer();
  HttpServer(const HttpServer&) = delete;
  ~HttpServer();

  const Address& address() const { return address_; }

 private:
  std::unique_ptr<httplib::Server> server_;
  Address address_;
  std::jthread thread_;
};

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_HTTP_H_
