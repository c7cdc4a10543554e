// The NVTX ranges, as a profiler hears of them.

#include <nvtx3/nvToolsExt.h>

#include <map>
#include <mutex>

#include "tests/engine/agent/instance.h"

namespace kvhaul::test {
namespace {

struct Profiler {
  static Profiler& Get() {
    static Profiler profiler;
    return profiler;
  }

  static nvtxRangeId_t Start(nvtxDomainHandle_t, const nvtxEventAttributes_t* range) {
    const std::scoped_lock lock(Get().mutex);
    Get().open[++Get().last] = {range->message.ascii, range->payload.llValue};
    return Get().last;
  }

  static void End(nvtxDomainHandle_t, nvtxRangeId_t id) {
    const std::scoped_lock lock(Get().mutex);
    const auto [name, bytes] = Get().open.extract(id).mapped();
    Get().bytes_by_name[name] += bytes;
  }

  static int Attach(NvtxGetExportTableFunc_t get_table) {
    NvtxFunctionTable table = nullptr;
    unsigned size = 0;
    static_cast<const NvtxExportTableCallbacks*>(get_table(NVTX_ETID_CALLBACKS))
        ->GetModuleFunctionTable(NVTX_CB_MODULE_CORE2, &table, &size);
    *table[NVTX_CBID_CORE2_DomainRangeStartEx] = reinterpret_cast<NvtxFunctionPointer>(Start);
    *table[NVTX_CBID_CORE2_DomainRangeEnd] = reinterpret_cast<NvtxFunctionPointer>(End);
    return 1;
  }

  std::mutex mutex;
  nvtxRangeId_t last = 0;
  std::map<nvtxRangeId_t, std::pair<std::string, int64_t>> open;
  std::map<std::string, int64_t> bytes_by_name;
};

TEST(Trace, EachStageOfThePipelineIsARangeWithItsBytes) {
  InitializeInjectionNvtx2_fnptr = Profiler::Attach;
  int64_t bytes = 0;
  {
    Instance prefill({.agent = {.path = Path::kStaged}});
    Instance decode({.agent = {.path = Path::kStaged}});
    Move(prefill, decode, {1, 100});
    bytes = decode->cache->pool().layout().RequestBytes(100);
  }
  EXPECT_THAT(Profiler::Get().open, testing::IsEmpty());
  for (const char* name : {"send", "receive", "gather", "send chunk", "await chunk", "scatter"}) {
    // Chunks pad their spans to cache lines.
    EXPECT_NEAR(Profiler::Get().bytes_by_name[name], bytes, bytes / 100.0) << name;
  }
}

}  // namespace
}  // namespace kvhaul::test
