#include "cli/store/http.h"

#include "base/status_macros.h"
#include "cli/text.h"
#include "httplib.h"

namespace kvhaul::cli {

HttpServer::HttpServer() : server_(std::make_unique<httplib::Server>()) {}
HttpServer::~HttpServer() { server_->stop(); }

Result<std::unique_ptr<HttpServer>> HttpServer::Start(const Address& address, const Pages& pages) {
  KVHAUL_RETURN_IF_ERROR(address.Resolve().status());
  auto self = std::make_unique<HttpServer>();
  httplib::Server& server = *self->server_;
  for (const auto& [path, render] : pages) {
    server.Get(path,
               [render = render](const httplib::Request& /*request*/, httplib::Response& response) {
                 const Page page = render();
                 response.status = page.status;
                 response.set_content(page.body, page.content_type);
               });
  }
  server.set_payload_max_length(0);
  // Stopping waits for each open connection.
  constexpr time_t kSeconds = 1;
  server.set_read_timeout(kSeconds).set_write_timeout(kSeconds).set_keep_alive_timeout(kSeconds);
  // The default, SO_REUSEPORT, would let two agents share the port without a word.
  server.set_socket_options([](int socket) {
    const int on = 1;
    setsockopt(socket, SOL_SOCKET, SO_REUSEADDR, &on, sizeof(on));
  });
  int port = address.port;
  if (port == 0) port = server.bind_to_any_port(address.host);
  if (port < 0 || (address.port != 0 && !server.bind_to_port(address.host, port))) {
    return SystemError(Code::kInvalidArgument, "cannot listen on " + address.ToString());
  }
  self->address_ = address.WithPort(port);
  self->thread_ = std::jthread([&server] { server.listen_after_bind(); });
  server.wait_until_ready();
  return self;
}

}  // namespace kvhaul::cli
