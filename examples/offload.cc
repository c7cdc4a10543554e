// Offloads a hybrid model's request to the host, gives its GPU slots to another request, and
// reloads it layer by layer into other slots. Without a GPU, the "device" pool is in host memory.

#include <cuda_runtime_api.h>

#include <cstdint>
#include <cstring>
#include <iostream>
#include <vector>

#include "kvhaul/kvhaul.h"

namespace {

using kvhaul::Pool;
using kvhaul::Selection;

constexpr int kTokens = 1000;
constexpr int kSlots = 2 * kTokens + 1;  // Slot 0 is padding.

bool OnGpu() { return kvhaul::GpuCount() > 0; }

void Check(const kvhaul::Status& status) {
  if (!status.ok()) kvhaul::Die(status);
}

// On the default stream, where this program's model would run.
void CopyBytes(void* to, const void* from, size_t bytes) {
  if (!OnGpu()) {
    std::memcpy(to, from, bytes);
  } else if (cudaMemcpy(to, from, bytes, cudaMemcpyDefault) != cudaSuccess) {
    kvhaul::Die({kvhaul::Code::kInternal, "cudaMemcpy failed"});
  }
}

// Calls `visit` with each of the request's rows in a layer, and the bytes that request `id` has
// there. In the default format, a row is one item of a buffer.
void ForEachRow(const Pool& pool, const Selection& request, int id, int layer, auto visit) {
  for (const kvhaul::Group& group : pool.layout().groups) {
    const kvhaul::Buffers& buffers = group.state ? pool.state_buffers() : pool.kv_buffers();
    const std::vector<int32_t> slots =
        group.state ? std::vector{*request.state_slot} : request.pages;
    for (const kvhaul::Field& field : group.fields) {
      for (const kvhaul::Plane& plane : field.planes) {
        if (plane.layer != layer || plane.offset != 0) continue;
        std::vector<uint8_t> bytes(buffers.item_sizes[plane.buffer]);
        uint32_t noise = id * 1000 + plane.buffer;
        for (const int32_t slot : slots) {
          for (uint8_t& byte : bytes) byte = (noise = noise * 1664525 + 1013904223) >> 24;
          visit(static_cast<char*>(buffers.data_ptrs[plane.buffer]) + slot * bytes.size(), bytes);
        }
      }
    }
  }
}

void Prefill(const Pool& pool, const Selection& request, int id) {
  for (int layer = 0; layer < pool.layout().layers; ++layer) {
    ForEachRow(pool, request, id, layer, [](void* row, const std::vector<uint8_t>& bytes) {
      CopyBytes(row, bytes.data(), bytes.size());
    });
  }
}

int CountWrongRows(const Pool& pool, const Selection& request, int id, int layer) {
  int wrong = 0;
  ForEachRow(pool, request, id, layer, [&](const void* row, const std::vector<uint8_t>& bytes) {
    std::vector<uint8_t> found(bytes.size());
    CopyBytes(found.data(), row, found.size());
    wrong += found == bytes ? 0 : 1;
  });
  return wrong;
}

}  // namespace

int main() {
  using kvhaul::Layout, kvhaul::Memory;
  const auto model = kvhaul::Model::Load("demo-hybrid");
  const auto pool =
      Pool::Allocate(*Layout::ForModel(*model, {.page_size = 1, .pages = kSlots, .state_slots = 2}),
                     OnGpu() ? Memory::kDevice : Memory::kHost);
  auto mirror = kvhaul::Mirror::Create(
      *pool,
      *Layout::ForModel(*model, {.page_size = 64, .pages = 16, .format = "page-first-direct"}));
  auto tokens = kvhaul::SlotAllocator::Create(kSlots, /*padding=*/true);
  auto state = kvhaul::StateSlots::Create(*pool);
  auto table = kvhaul::RequestTable::Create({.rows = 2, .state = &*state});
  const auto admit = [&](const char* name) {
    std::vector<int32_t> slots(kTokens);
    Check(tokens->Allocate(slots));
    Check(table->Open(name).status());
    Check(table->Write(name, 0, slots));
    return *table->Select(name);
  };

  // Offload the first request, and free its slots.
  const Selection first = admit("first");
  Prefill(*pool, first, 1);
  const auto snapshot = mirror->Backup(first);
  Check(snapshot->backup().Wait());
  Check(table->Finish("first"));
  Check(tokens->Free(first.pages));

  // The second request gets them.
  const Selection second = admit("second");
  Prefill(*pool, second, 2);

  // The first comes back elsewhere. Each layer is used while later ones are still loading.
  const kvhaul::Mirror::Entry batch[] = {{*snapshot, admit("first")}};
  const auto reload = mirror->Reload(batch);
  int wrong = 0;
  for (int layer = 0; layer < model->layers; ++layer) {
    Check(reload->WaitLayer(layer, /*stream=*/nullptr));
    wrong += CountWrongRows(*pool, batch[0].to, 1, layer) + CountWrongRows(*pool, second, 2, layer);
  }
  std::cout << pool->layout().RequestBytes(kTokens) << " bytes came back; " << wrong
            << " rows are wrong\n";
  return wrong == 0 ? 0 : 1;
}
