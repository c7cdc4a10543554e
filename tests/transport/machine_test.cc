// Addresses, and the choice of NICs on made-up machines.

#include <gmock/gmock.h>

#include "transport/ucx/address.h"
#include "transport/ucx/devices.h"

namespace kvhaul::transport {
namespace {

using testing::ElementsAre;

std::vector<std::string> NearestTo(const BusPlace& gpu) {
  const std::vector<RdmaDevice> nics = {
      {.name = "a", .place = {"/sys/devices/pci0000:10/switch0/port1/nic", 0}},
      {.name = "b", .place = {"/sys/devices/pci0000:10/switch0/port2/nic", 0}},
      {.name = "c", .place = {"/sys/devices/pci0000:10/switch1/port1/nic", 0}},
      {.name = "d", .place = {"/sys/devices/pci0000:80/switch0/port1/nic", 1}}};
  std::vector<std::string> names;
  for (const RdmaDevice& nic : Nearest(nics, gpu)) names.push_back(nic.name);
  return names;
}

TEST(Nearest, PrefersASwitchThenANumaNodeThenAll) {
  EXPECT_THAT(NearestTo({"/sys/devices/pci0000:10/switch0/port0/gpu", 0}), ElementsAre("a", "b"));
  EXPECT_THAT(NearestTo({"/sys/devices/pci0000:10/switch1/port0/gpu", 0}), ElementsAre("c"));
  EXPECT_THAT(NearestTo({"/sys/devices/pci0000:90/switch0/port0/gpu", 1}), ElementsAre("d"));
  EXPECT_THAT(NearestTo({}), ElementsAre("a", "b", "c", "d"));
}

TEST(HostPort, ReadsBackWhatItPrints) {
  for (const char* text : {"node7:7700", "127.0.0.1:0", "[::1]:65535"}) {
    EXPECT_EQ(HostPort::Parse(text)->ToString(), text);
  }
}

TEST(HostPort, RefusesWhatIsNoAddress) {
  for (const char* text :
       {"", "node7", "node7:", ":7700", "::1:7700", "a:65536", "a:-1", "a\nb:1", "[::1]"}) {
    EXPECT_THAT(HostPort::Parse(text).status().message(), testing::HasSubstr("host:port")) << text;
  }
}

TEST(Address, KnowsLoopbackAndWildcards) {
  const auto of = [](const char* host) { return *Address::OfNumber({host, 7700}); };
  EXPECT_TRUE(of("127.0.0.2").is_loopback() && of("::1").is_loopback());
  EXPECT_TRUE(of("0.0.0.0").is_wildcard() && of("::").is_wildcard());
  EXPECT_FALSE(of("0.0.0.0").is_loopback() || of("::1").is_wildcard());
  EXPECT_EQ(of("::1").WithPort(9).name().ToString(), "[::1]:9");
  EXPECT_FALSE(Address::OfNumber({"localhost", 1}));
}

}  // namespace
}  // namespace kvhaul::transport
