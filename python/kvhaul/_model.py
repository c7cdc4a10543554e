"""What a whole model caches, before any sharding or choice of format. Sizes count elements."""

import os
from dataclasses import dataclass, field

from kvhaul import _native
from kvhaul._native import DType


@dataclass(slots=True, kw_only=True)
class Attention:
    """Layers that cache a row for each token.

    Set `key_size` and `value_size`, or `latent_size`, or `index_size`.
    """

    name: str = "full"
    layers: list[int]
    heads: int = 1
    key_size: int = 0
    value_size: int = 0
    label_size: int = 0
    latent_size: int = 0
    rope_size: int = 0
    sparse: bool = False
    index_size: int = 0
    window: int = 0
    tokens_per_slot: int = 1


@dataclass(slots=True, kw_only=True)
class ConvSection:
    """A part of the convolution state. Ranks split it by head, apart from the other sections."""

    name: str
    heads: int
    head_size: int


@dataclass(slots=True, kw_only=True)
class Recurrent:
    """Layers that keep one state for each request: Mamba-2 or Gated DeltaNet."""

    name: str = "state"
    layers: list[int]
    conv: list[ConvSection]
    conv_steps: int  # The kernel's width, less one.
    heads: int  # The SSM state is [heads, rows, columns].
    rows: int
    columns: int
    ssm_dtype: DType = DType.FP32


@dataclass(slots=True, kw_only=True)
class Model:
    name: str = ""  # Peers must agree on it. Put the revision of the weights here.
    layers: int
    dtype: DType = DType.BF16
    attention: list[Attention] = field(default_factory=list)
    recurrent: list[Recurrent] = field(default_factory=list)

    @staticmethod
    def from_config(json: str) -> "Model":
        """Reads the text of a Hugging Face config.json."""
        return _native.model_from_config(json)

    @staticmethod
    def load(path_or_name: str | os.PathLike[str]) -> "Model":
        """Reads a config.json, a folder that holds one, "demo-hybrid" or "demo-gqa"."""
        return _native.load_model(os.fspath(path_or_name))
