// Rows of odd lengths, and offsets that do not fit 32 bits.

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>

#include "base/descriptor.h"
#include "tests/engine/agent/instance.h"
#include "tests/support/ports.h"

namespace kvhaul::test {
namespace {

using testing::AllOf;
using testing::AnyOf;
using testing::Contains;
using testing::Each;
using testing::Field;

class Addressing : public testing::TestWithParam<Path> {
 protected:
  void SetUp() override {
    if (GetParam() != Path::kDirect) return;
    if (RdmaHost() == nullptr) GTEST_SKIP() << kNoRdmaHost;
    agent_.listen = std::string(RdmaHost()) + ":0";
  }

  AgentOptions agent_{.path = GetParam(), .threads = 1};
};

TEST_P(Addressing, OddRowsAtUnalignedBases) {
  Instance from({OddRows(), {}, agent_, Backing::kOwnHost});
  Instance to({OddRows(), {.page_size = 7}, agent_, Backing::kOwnHost});
  // A forced direct path stages the shortest runs.
  const Path other = GetParam() == Path::kDirect ? Path::kStaged : GetParam();
  EXPECT_THAT(Move(from, to, {1, 100}).front().stats().paths,
              AllOf(Contains(Field(&PathStats::path, GetParam())),
                    Each(Field(&PathStats::path, AnyOf(GetParam(), other)))));
}

// One buffer of 5 GiB, with pages of 64 KiB. RDMA pins it all, so only the selected pages have
// memory of their own. The others are views of one small file, which is full of `filler`.
class HugePool {
 public:
  static constexpr int64_t kPageBytes = 64 << 10;
  static constexpr int32_t kPagesInGiB = (1 << 30) / kPageBytes;

  HugePool(Agent& agent, const Selection& selection, char filler) : filler_(filler) {
    const Descriptor file(memfd_create("filler", MFD_CLOEXEC));
    EXPECT_EQ(ftruncate(file.get(), kFileBytes), 0);
    for (size_t at = 0; at < kBytes + kFileBytes; at += kFileBytes)
      Replace(at, kFileBytes, MAP_SHARED, file.get());
    std::ranges::fill(File(), filler);
    for (const int32_t id : selection.pages)
      Replace(id * kPageBytes, kPageBytes, MAP_PRIVATE | MAP_ANONYMOUS, -1);

    const Layout layout = *Layout::ForModel(OneBuffer(), {.pages = 5 * kPagesInGiB});
    pool_ = *agent.Register(layout, {{base_}, {kBytes}, {kPageBytes}});
  }

  const Pool& pool() const { return *pool_; }
  std::string_view Page(int32_t id) const { return {base_ + id * kPageBytes, kPageBytes}; }
  bool OthersAreUntouched() const { return std::ranges::count(File(), filler_) == kFileBytes; }

 private:
  static constexpr size_t kGiB = 1 << 30;
  static constexpr size_t kBytes = 5 * kGiB;
  static constexpr int64_t kFileBytes = 4 << 20;

  // The view behind the buffer, which has no holes.
  std::span<char> File() const { return {base_ + kBytes, kFileBytes}; }

  void Replace(size_t at, size_t bytes, int flags, int file) const {
    EXPECT_NE(mmap(base_ + at, bytes, PROT_READ | PROT_WRITE, flags | MAP_FIXED, file, 0),
              MAP_FAILED);
  }

  char filler_;
  Block memory_ = SparseBlock(kBytes + 2 * kGiB);
  // So the last page of each GiB lies in two registrations, where a device needs several.
  char* base_ = memory_.get() + -reinterpret_cast<uintptr_t>(memory_.get()) % kGiB + kPageBytes / 2;
  std::optional<Pool> pool_;
};

TEST_P(Addressing, PoolsBeyond2And4GiB) {
  constexpr int32_t kGiB = HugePool::kPagesInGiB;
  const Selection from{.tokens = 80, .pages = {4 * kGiB, 1, 5 * kGiB - 1, 2 * kGiB, 2 * kGiB - 1}};
  const Selection to{.tokens = 80, .pages = {2 * kGiB, 5 * kGiB - 1, 3, 4 * kGiB - 1, 4 * kGiB}};
  Agent prefill = *Agent::Create(agent_);
  Agent decode = *Agent::Create(agent_);
  const HugePool source(prefill, from, 0x11);
  const HugePool destination(decode, to, 0x22);
  Paint(source.pool().layout(), source.pool().kv_buffers(), {}, from, 1);

  const Transfer send = *prefill.Send("key", source.pool(), from);
  const Peer peer = *decode.Connect(prefill.address());
  const Transfer receive = *decode.Receive(peer, "key", destination.pool(), to);
  ASSERT_THAT(End(receive), IsOk());
  EXPECT_THAT(receive.stats().paths, Each(Field(&PathStats::path, GetParam())));
  for (size_t i = 0; i < to.pages.size(); ++i) {
    EXPECT_TRUE(destination.Page(to.pages[i]) == source.Page(from.pages[i])) << "page " << i;
  }
  EXPECT_TRUE(destination.OthersAreUntouched());
}

INSTANTIATE_TEST_SUITE_P(Case10, Addressing,
                         testing::Values(Path::kMapped, Path::kStaged, Path::kDirect),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace kvhaul::test
