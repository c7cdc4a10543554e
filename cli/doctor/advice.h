// Which path a machine would take, and what would give it a faster one.

#ifndef KVHAUL_CLI_DOCTOR_ADVICE_H_
#define KVHAUL_CLI_DOCTOR_ADVICE_H_

#include <string>
#include <string_view>
#include <vector>

#include "kvhaul/kvhaul.h"

namespace kvhaul::cli {

struct Forecast {
  Path path = Path::kStaged;
  std::string wire;
  std::string reason;
};

// These are for pools on the GPU where there is one, as a serving engine has them.
Forecast WithinMachine(const Machine& machine);
// `wire` is what UCX found to a peer. Without one it is empty, and the peer is taken to be like us.
Forecast BetweenMachines(const Machine& machine, std::string_view wire);

// `ucx_tls` is the value of UCX_TLS, or empty.
std::vector<std::string> Advise(const Machine& machine, std::string_view wire,
                                std::string_view ucx_tls);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_DOCTOR_ADVICE_H_
