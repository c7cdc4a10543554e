from pathlib import Path

import pytest
import torch

import kvhaul
from kvhaul import Layout

ROOT = Path(__file__).parents[2]
PATIENCE = 30
LAYERS, HEADS, SIZE = 2, 3, 8
MODEL = kvhaul.Model(
    name="tiny",
    layers=LAYERS,
    dtype=kvhaul.DType.FP16,
    attention=[kvhaul.Attention(layers=[0, 1], heads=HEADS, key_size=SIZE, value_size=SIZE)],
)
HYBRID = kvhaul.Model(
    name="tiny hybrid",
    layers=3,
    dtype=kvhaul.DType.FP16,
    attention=MODEL.attention,
    recurrent=[
        kvhaul.Recurrent(
            layers=[2],
            conv=[kvhaul.ConvSection(name="conv_x", heads=2, head_size=5)],
            conv_steps=3,
            heads=2,
            rows=5,
            columns=4,
        )
    ],
)

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="no GPU")


def noise(*shape, device="cpu"):
    return torch.randn(shape, device=device).half()


def refused(phrase, code=kvhaul.Code.INVALID_ARGUMENT):
    return pytest.raises(kvhaul.Error, match=phrase or None, check=lambda error: error.code is code)


class Cache:
    """`rows` is [key or value, layer, slot, head, channel]."""

    def __init__(self, agent=None, page_size=4, pages=6, device="cpu"):
        self.rows = noise(2, LAYERS, pages * page_size, HEADS, SIZE, device=device)
        self.layout = Layout.for_model(MODEL, page_size=page_size, pages=pages)
        wrap = agent.register if agent else kvhaul.Pool.wrap
        self.pool = wrap(self.layout, list(self.rows.flatten(0, 1)))
