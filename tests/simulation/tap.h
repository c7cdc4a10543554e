#ifndef KVHAUL_TESTS_SIMULATION_TAP_H_
#define KVHAUL_TESTS_SIMULATION_TAP_H_

#include <string>

#include "gtest/gtest.h"
#include "tests/simulation/network.h"

namespace kvhaul::simulation {

// Shows each message on the network to `visit`, which may change it.
void TapMessages(Network& network, auto visit) {
  network.AddTap([visit](const Process&, int, std::string& bytes) {
    wire::Envelope envelope;
    ASSERT_TRUE(envelope.ParseFromString(bytes));
    for (wire::Message& message : *envelope.mutable_messages()) visit(message);
    bytes = envelope.SerializeAsString();
  });
}

}  // namespace kvhaul::simulation

#endif  // KVHAUL_TESTS_SIMULATION_TAP_H_
