#include "cli/doctor/advice.h"

#include <string>

#include "gmock/gmock.h"
#include "gtest/gtest.h"

namespace kvhaul::cli {
namespace {

using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

Machine WellEquipped() {
  return {.gpus = {{.name = "H100"}}, .nics = {{"mlx5_0:1", true}, {"mlx5_1:1", true}}};
}

std::string Way(const Forecast& forecast) {
  return std::string(NameOf(forecast.path)) + " over " + forecast.wire;
}

TEST(AdviceTest, AWellEquippedMachineNeedsNone) {
  EXPECT_EQ(Way(WithinMachine(WellEquipped())), "mapped over cuda_ipc");
  for (const char* wire : {"", "rdma"}) {
    EXPECT_EQ(Way(BetweenMachines(WellEquipped(), wire)), "direct over rdma");
    EXPECT_THAT(Advise(WellEquipped(), wire, ""), IsEmpty());
  }
}

TEST(AdviceTest, WithoutRdmaTheLockedMemoryLimitIsBesideThePoint) {
  const Machine laptop = {.locked_memory_limit = 64 << 10};
  EXPECT_EQ(Way(WithinMachine(laptop)), "mapped over shm");
  EXPECT_EQ(Way(BetweenMachines(laptop, "")), "staged over tcp");
  EXPECT_THAT(Advise(laptop, "tcp", ""), ElementsAre(HasSubstr("rdma-core")));
}

TEST(AdviceTest, OneNicWithoutGpuDirectMattersOnlyWithAGpu) {
  Machine machine = WellEquipped();
  machine.nics[1].gpudirect = false;
  EXPECT_EQ(Way(BetweenMachines(machine, "")), "staged over rdma");
  EXPECT_THAT(Advise(machine, "", ""), ElementsAre(HasSubstr("nvidia-peermem")));
  machine.gpus.clear();
  EXPECT_EQ(Way(BetweenMachines(machine, "")), "direct over rdma");
  EXPECT_THAT(Advise(machine, "", ""), IsEmpty());
}

TEST(AdviceTest, NamesEachObstacleToRdma) {
  Machine machine = WellEquipped();
  machine.locked_memory_limit = 64 << 10;
  EXPECT_EQ(Way(BetweenMachines(machine, "tcp")), "staged over tcp");
  EXPECT_THAT(Advise(machine, "tcp", "tcp,self"),
              ElementsAre(HasSubstr("tcp,self"), HasSubstr("one RDMA fabric"),
                          AllOf(HasSubstr("64.0 KiB"), HasSubstr("ulimit -l"))));
}

}  // namespace
}  // namespace kvhaul::cli
