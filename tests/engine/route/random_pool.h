// The part of a random case that each rank draws for itself: its strides, tables and addresses.

#ifndef KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_POOL_H_
#define KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_POOL_H_

#include <set>
#include <string>

#include "tests/engine/route/random_case.h"

namespace kvhaul::testing {

// Adds a rank with this layout, or a hand-built variant of it, and the request's tables.
void AddRandomRank(Layout layout, Selection request, Dice& dice, Instance& instance,
                   std::set<std::string>& features);

}  // namespace kvhaul::testing

#endif  // KVHAUL_TESTS_ENGINE_ROUTE_RANDOM_POOL_H_
