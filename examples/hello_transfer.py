"""Moves one request between two agents that page and format their caches differently."""

import torch

import kvhaul

model = kvhaul.Model.load("demo-gqa")  # 8 layers with 8 KV heads of 128.

# Prefill offers 40 tokens, which lie in its pages 5, 2 and 7.
prefill = kvhaul.Agent()
keys_then_values = [torch.randn(8 * 16, 8, 128, dtype=torch.bfloat16) for _ in range(16)]
source = prefill.register(kvhaul.Layout.for_model(model, pages=8), keys_then_values)
send = prefill.send("req-1", source, kvhaul.Selection(tokens=40, pages=[5, 2, 7]))

# Decode takes them into its page 0. On two machines, each agent would be given `listen`.
decode = kvhaul.Agent()
layers = [torch.zeros(2, 1, 8, 64, 128, dtype=torch.bfloat16) for _ in range(8)]
pool = decode.register(kvhaul.Layout.for_model(model, page_size=64, format="vllm-hnd"), layers)
peer = decode.connect(prefill.address)
receive = decode.receive(peer, "req-1", pool, kvhaul.Selection(tokens=40, pages=[0]))

receive.wait()
send.wait()
assert layers[0][0, 0, :, 0].equal(keys_then_values[0][5 * 16])
print(receive.stats.bytes, "bytes arrived")
