// The order in which a link serves requests.

#include "engine/protocol/receive/fair_queue.h"

#include <array>

#include "gtest/gtest.h"

namespace kvhaul::engine {
namespace {

// Sizes are in chunks.
class Order : public testing::Test {
 protected:
  static constexpr int kSmall = 15;

  void Add(int request, int64_t size) {
    queue_.Raise(request, tickets_[request], tickets_[request].bytes + size);
  }
  int Step() {
    const int request = *queue_.front();
    queue_.Serve(1);
    return request;
  }
  // How many chunks of others go before the request has ended.
  int WaitOf(int request) {
    int others = 0;
    while (tickets_[request].bytes > 0) others += Step() != request ? 1 : 0;
    return others;
  }

  std::array<Ticket, kSmall + 1> tickets_;
  FairQueue<int> queue_;
};

TEST_F(Order, EqualsGoOneAfterAnother) {
  for (int request = 0; request < 4; ++request) Add(request, 100);
  for (int request = 0; request < 4; ++request) EXPECT_EQ(WaitOf(request), 0);
  EXPECT_EQ(queue_.front(), nullptr);
}

TEST_F(Order, ASmallRequestOvertakesLargeOnesHoweverLateItComes) {
  for (int request = 0; request < 8; ++request) Add(request, 1000);
  for (int served = 0; served < 7900; served += 100) {
    for (int i = 0; i < 100; ++i) Step();
    Add(kSmall, 2);
    ASSERT_EQ(WaitOf(kSmall), 0) << served;
  }
}

TEST_F(Order, ASmallRequestOvertakesAStreamThatOutrunsTheLink) {
  for (int layer = 0; layer < 32; ++layer) {
    Add(0, 32);
    for (int i = 0; i < 20; ++i) Step();
    Add(kSmall, 2);
    ASSERT_EQ(WaitOf(kSmall), 0) << layer;
  }
}

TEST_F(Order, SmallRequestsDoNotStarveALargeOne) {
  Add(0, 100);
  for (int round = 0; round < 1000 && tickets_[0].bytes > 0; ++round) {
    if (tickets_[kSmall].bytes == 0) Add(kSmall, 1);
    Step();
  }
  EXPECT_EQ(tickets_[0].bytes, 0);
}

}  // namespace
}  // namespace kvhaul::engine
