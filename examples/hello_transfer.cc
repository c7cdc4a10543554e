// Moves one request between two agents that page and format their caches differently.

#include <cstring>
#include <iostream>

#include "kvhaul/kvhaul.h"

int main() {
  using kvhaul::Agent, kvhaul::Layout, kvhaul::Memory;
  const auto model = kvhaul::Model::Load("demo-gqa");  // Or the path of a config.json.

  // Prefill offers 40 tokens, which lie in its pages 5, 2 and 7.
  auto prefill = Agent::Create();
  auto source = prefill->Allocate(*Layout::ForModel(*model, {.pages = 8}), Memory::kHost);
  std::memset(source->kv_buffers().data_ptrs[0], 42, source->kv_buffers().lengths[0]);
  auto send = prefill->Send("req-1", *source, {.tokens = 40, .pages = {5, 2, 7}});

  // Decode takes them into its page 0. On two machines, each agent would be given `listen`.
  auto decode = Agent::Create();
  auto pool = decode->Allocate(*Layout::ForModel(*model, {.page_size = 64, .format = "vllm-hnd"}),
                               Memory::kHost);
  auto peer = decode->Connect(prefill->address());
  auto receive = decode->Receive(*peer, "req-1", *pool, {.tokens = 40, .pages = {0}});

  if (const kvhaul::Status status = receive->Wait(); !status.ok()) kvhaul::Die(status);
  const int first = *static_cast<uint8_t*>(pool->kv_buffers().data_ptrs[0]);
  std::cout << receive->stats().bytes << " bytes arrived; the first is " << first << '\n';
  return first == 42 && send->Wait().ok() ? 0 : 1;
}
