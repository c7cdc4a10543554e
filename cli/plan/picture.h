#ifndef KVHAUL_CLI_PLAN_PICTURE_H_
#define KVHAUL_CLI_PLAN_PICTURE_H_

#include <span>
#include <string>

#include "kvhaul/layout.h"

namespace kvhaul::cli {

// A line for each rank of both sides, and the time that the routes take on common links.
std::string DrawRoutes(std::span<const Layout> sources, std::span<const Layout> destinations,
                       std::span<const RoutePlan> routes);

}  // namespace kvhaul::cli

#endif  // KVHAUL_CLI_PLAN_PICTURE_H_
