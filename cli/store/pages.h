#ifndef KVHAUL_CLI_STORE_PAGES_H_
#define KVHAUL_CLI_STORE_PAGES_H_

#include "cli/store/http.h"
#include "cli/store/store.h"

namespace kvhaul::cli {

// /healthz, /status and /metrics. They need no token, so they show no key.
HttpServer::Pages PagesOf(const Agent& agent, const Pool& pool, const Store& store);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_STORE_PAGES_H_
