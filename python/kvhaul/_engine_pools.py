"""Pools over the tensors that the kvcacheio functions are given.

The first copy between two pools plans their route, so pools are remembered. They are known by
address and shape, and keep no cache alive.
"""

import dataclasses
import functools
from collections.abc import Sequence
from typing import NamedTuple

import torch

from kvhaul._errors import invalid
from kvhaul._layout import Axis, Field, Group, Layout, Plane
from kvhaul._native import DType, Memory, Pool
from kvhaul._places import Buffers

_REMEMBERED = 4096
_MOST_SLOTS = 2**31 - 1
_MOST_BYTES = 2**46


class Rows(NamedTuple):
    """How slots lie in a buffer, in bytes."""

    item_size: int  # One slot of one layer.
    layout_dim: int  # One slot of all the layers in the buffer.
    heads: int = 1
    page_size: int = 1  # Within a page, a head's slots follow one another.

    def field(self, name: str, planes: list[Plane]) -> Field:
        page = self.page_size * self.layout_dim
        return Field(
            name=name,
            dtype=DType.UINT8,
            page_stride=page,
            slot_stride=self.layout_dim // self.heads,
            axes=[
                Axis(name="head", total=self.heads, stride=page // self.heads),
                Axis(name="byte", total=self.item_size // self.heads, stride=1),
            ],
            planes=planes,
        )

    def check(self, layers: range) -> None:
        if min(self) < 1 or self.item_size % self.heads or self.layout_dim % self.heads:
            raise invalid(f"sizes must be positive, and the heads must divide a slot: {self}")
        if not layers or layers.start < 0 or layers.stop * self.item_size > self.layout_dim:
            raise invalid(
                f"layers {layers.start} to {layers.stop - 1}, of {self.item_size} bytes each, "
                f"do not lie within a slot of {self.layout_dim} bytes"
            )


class _Region(NamedTuple):
    address: int
    length: int
    # Freed memory may come back at the same address as another kind.
    device: int
    pinned: bool


def _region(tensor: torch.Tensor) -> _Region:
    if not tensor.is_contiguous():
        raise invalid(f"a tensor of shape {list(tensor.shape)} is not contiguous")
    device = tensor.get_device()
    return _Region(tensor.data_ptr(), tensor.nbytes, device, device < 0 and tensor.is_pinned())


def _layout(layers: int, pages: int, page_size: int, fields: list[Field]) -> Layout:
    return Layout(
        layers=layers, groups=[Group(name="kv", pages=pages, page_size=page_size, fields=fields)]
    )


def _buffers(regions: Sequence[_Region], item_sizes: list[int]) -> Buffers:
    return Buffers([r.address for r in regions], [r.length for r in regions], item_sizes)


def over_tensors(tensors: Sequence[torch.Tensor], rows: Rows, layers: range = range(1)) -> Pool:
    """Over some of the layers in a tensor of keys, and perhaps one of values."""
    return _over_regions(tuple(map(_region, tensors)), rows, layers)


@functools.lru_cache(_REMEMBERED)
def _over_regions(regions: tuple[_Region, ...], rows: Rows, layers: range) -> Pool:
    rows.check(layers)
    width = rows.item_size // rows.heads
    fields = [
        rows.field(
            str(part),
            [Plane(layer=i, buffer=part, offset=layer * width) for i, layer in enumerate(layers)],
        )
        for part in range(len(regions))
    ]
    page = rows.page_size * rows.layout_dim
    pages = min(region.length for region in regions) // page
    layout = _layout(len(layers), pages, rows.page_size, fields)
    return Pool.wrap(layout, _buffers(regions, [page] * len(regions)))


def over_tables(
    tables: Sequence[torch.Tensor], rows: Rows, layers: int, *indices: torch.Tensor
) -> Pool:
    """Over a buffer for each layer, from a table of addresses for keys, and one for values."""
    rows.check(range(1))
    # Nothing says how long the buffers are.
    if any(ids.is_cuda for ids in indices):
        slots = min(_MOST_SLOTS, _MOST_BYTES // (len(tables) * max(layers, 1) * rows.item_size))
    else:
        slots = max([0, *(int(ids.max()) for ids in indices if ids.numel())]) + 1
    for table in tables:
        if table.dtype not in (torch.uint64, torch.int64) or not 0 < layers <= table.numel():
            raise invalid(f"a table of layers must have {layers} addresses, as uint64")
    held = tuple(_Table(_region(table), table) for table in tables)
    # Addresses on the host are read here, and may have changed by the next call.
    wrap = _over_tables if tables[0].is_cuda else _over_tables.__wrapped__
    return wrap(held, rows, layers, slots)


def over_two_tables(
    sides: tuple[Sequence[torch.Tensor], Sequence[torch.Tensor]],
    rows: Rows,
    layers: int,
    *indices: torch.Tensor,
) -> list[Pool]:
    """One cache on both sides is one pool, or the copy would not look for slots that overlap."""
    if all(map(_is_same_table, *sides)):
        return [over_tables(sides[0], rows, layers, *indices)] * 2
    return [over_tables(side, rows, layers, ids) for side, ids in zip(sides, indices, strict=True)]


def _is_same_table(one: torch.Tensor, other: torch.Tensor) -> bool:
    if one.is_cuda or other.is_cuda:
        return _region(one) == _region(other)
    return one.tolist() == other.tolist()


@dataclasses.dataclass(frozen=True)
class _Table:
    """Known by where it lies, since each slicing of a tensor makes a new object."""

    region: _Region
    tensor: torch.Tensor = dataclasses.field(compare=False)


@functools.lru_cache(_REMEMBERED)
def _over_tables(tables: tuple[_Table, ...], rows: Rows, layers: int, slots: int) -> Pool:
    fields = [
        rows.field(str(part), [Plane(layer=i, buffer=part * layers + i) for i in range(layers)])
        for part in range(len(tables))
    ]
    addresses = [table.tensor[:layers].view(torch.uint64) for table in tables]
    return Pool.wrap_addresses(_layout(layers, slots, 1, fields), Memory.DEVICE, *addresses)


def over_lists(sources: Sequence[torch.Tensor], others: Sequence[torch.Tensor]) -> list[Pool]:
    """Over two lists of layers, whose first dimension is the slot."""
    sizes = tuple(map(_slot_bytes, sources))
    if sizes != (other_sizes := tuple(map(_slot_bytes, others))):
        raise invalid(f"the layers' slots have {sizes} bytes, but the destination's {other_sizes}")
    return [_over_list(tuple(map(_region, layers)), sizes) for layers in (sources, others)]


def _slot_bytes(layer: torch.Tensor) -> int:
    if layer.dim() == 0 or layer.numel() == 0:
        raise invalid("a layer has no slots")
    return layer.nbytes // layer.shape[0]


@functools.lru_cache(_REMEMBERED)
def _over_list(regions: tuple[_Region, ...], sizes: tuple[int, ...]) -> Pool:
    fields = [
        Rows(size, size).field(
            f"rows of {size} bytes",
            [Plane(layer=i, buffer=i) for i, own in enumerate(sizes) if own == size],
        )
        for size in set(sizes)
    ]
    slots = min(region.length // size for region, size in zip(regions, sizes, strict=True))
    return Pool.wrap(_layout(len(regions), slots, 1, fields), _buffers(regions, list(sizes)))
