"""Lays a layout over tensors.

The layout describes each tensor as if it were contiguous. The tensor's own strides then say where
its elements really lie, so a permuted, padded or sliced view needs no layout of its own.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from kvhaul._errors import invalid
from kvhaul._layout import Field, Group, Layout, Plane
from kvhaul._native import TensorView, size_of
from kvhaul._places import Buffers
from kvhaul._types import Tensor

# Ends the format of a group that has a view's strides, which must not be applied a second time.
_OF_A_VIEW = " view"


@dataclass
class _Run:
    """Dimensions of a tensor that follow one another without a gap."""

    size: int
    step: int  # In bytes, were the tensor contiguous.
    stride: int


@dataclass
class _Use:
    """A plane of the layout that lies in a tensor."""

    group: Group
    field: Field
    plane: Plane

    def dimensions(self) -> list[tuple[int, int]]:
        """The size and stride of the element's bytes, the pages, the slots, and each axis."""
        return [
            (size_of(self.field.dtype), 1),
            (self.group.pages, self.field.page_stride),
            (self.group.page_size, self.field.slot_stride),
            *((axis.size, axis.stride) for axis in self.field.axes),
        ]

    def end(self) -> int:
        return self.plane.offset + 1 + sum((size - 1) * step for size, step in self.dimensions())


class _Buffer:
    def __init__(self, tensor: Tensor, name: str) -> None:
        self.view = TensorView(tensor, name, writable=True)
        self.name = f"{name}, of shape {self.view.shape},"
        self.bytes = math.prod(self.view.shape) * self.view.item_size
        self.steps: list[int] = []
        self.runs = [_Run(self.view.item_size, 1, 1)]
        for size, stride in reversed(list(zip(self.view.shape, self.view.strides, strict=True))):
            if size <= 1:
                continue
            if stride <= 0:
                raise invalid(f"{self.name} has a stride of {stride}")
            inner = self.runs[-1]
            self.steps.append(inner.size * inner.step)
            if stride == inner.size * inner.stride:
                inner.size *= size
            else:
                self.runs.append(_Run(size, self.steps[-1], stride))

    def length(self) -> int:
        return 1 + sum((run.size - 1) * run.stride for run in self.runs) if self.bytes else 0

    def check(self, uses: list[_Use]) -> None:
        """Another type, number of pages or format would give wrong values without a word."""
        types = {use.field.dtype for use in uses}
        if self.view.is_float and self.view.dtype not in types:
            names = " and ".join(sorted(dtype.name for dtype in types))
            raise invalid(f"{self.name} is not of the layout's type, {names}")
        needed = max(use.end() for use in uses)
        if not needed <= self.bytes < needed + max(1, *(use.field.page_stride for use in uses)):
            raise invalid(
                f"{self.name} has {self.bytes} bytes, but the layout, "
                f"with {uses[0].group.pages} pages or state slots, has {needed}"
            )
        known = {self.view.item_size}
        for use in uses:
            known |= {use.plane.offset, *(step for _, step in use.dimensions())}
        if not known.issuperset(self.steps):
            raise invalid(f"{self.name} does not have the dimensions of the layout's format")

    def place(self, use: _Use) -> tuple[int, list[int]]:
        """The real offset of a plane, and the real strides of its dimensions."""
        digits = [use.plane.offset // run.step % run.size for run in self.runs]
        offset = sum(digit * run.stride for digit, run in zip(digits, self.runs, strict=True))
        strides = []
        for size, step in use.dimensions():
            i = max((i for i, run in enumerate(self.runs) if run.step <= step), default=0)
            run = self.runs[i]
            digits[i] += (size - 1) * (step // run.step)
            if size > 1 and (step % run.step or digits[i] >= run.size):
                raise invalid(f'{self.name} has a gap within a dimension of "{use.field.name}"')
            strides.append(step // run.step * run.stride)
        if size_of(use.field.dtype) > 1 and strides[0] != 1:
            raise invalid(f'{self.name} has a gap within an element of "{use.field.name}"')
        return offset, strides


def _restride(group: Group, field: Field, buffers: list[_Buffer]) -> None:
    agreed: list[int] = []
    for plane in field.planes:
        buffer = buffers[plane.buffer]
        plane.offset, strides = buffer.place(_Use(group, field, plane))
        if agreed and strides != agreed:
            raise invalid(f'{buffer.name} has other strides than earlier layers of "{field.name}"')
        agreed = strides
    if agreed:
        _, field.page_stride, field.slot_stride, *of_axes = agreed
        for axis, stride in zip(field.axes, of_axes, strict=True):
            axis.stride = stride


def _describe(
    groups: list[Group], tensors: Sequence[Tensor] | Buffers, kind: str, alive: list[TensorView]
) -> Buffers:
    if isinstance(tensors, Buffers):
        return tensors
    if hasattr(tensors, "__dlpack__"):
        raise invalid(f"{kind} is one tensor, but must be a list of them")
    uses = defaultdict[int, list[_Use]](list)
    for group in groups:
        if group.format.endswith(_OF_A_VIEW):
            raise invalid(
                "this layout is a pool's, with the strides of its tensors: "
                "give the layout that the pool was made from"
            )
        for field in group.fields:
            for plane in field.planes:
                uses[plane.buffer].append(_Use(group, field, plane))
    if len(tensors) != (count := max(uses, default=-1) + 1):
        raise invalid(
            f"the layout has {count} {kind} buffers, but there are {len(tensors)} tensors"
        )
    buffers = [_Buffer(tensor, f"{kind}[{i}]") for i, tensor in enumerate(tensors)]
    for i, its_uses in uses.items():
        buffers[i].check(its_uses)
    for group in groups:
        contiguous = copy.deepcopy(group.fields)
        for field in group.fields:
            _restride(group, field, buffers)
        if group.fields != contiguous:
            group.format += _OF_A_VIEW
    alive += [buffer.view for buffer in buffers]
    return Buffers(
        [buffer.view.address for buffer in buffers],
        [buffer.length() for buffer in buffers],
        [max((use.field.page_stride for use in uses[i]), default=0) for i in range(count)],
    )


def lay_over(
    layout: Layout, kv: Sequence[Tensor] | Buffers, state: Sequence[Tensor] | Buffers
) -> tuple[Buffers, Buffers, list[TensorView]]:
    """Gives `layout` the real strides. Returns the descriptors, and what keeps them valid."""
    alive: list[TensorView] = []
    of_kv = _describe([group for group in layout.groups if not group.state], kv, "kv", alive)
    of_state = _describe([group for group in layout.groups if group.state], state, "state", alive)
    return of_kv, of_state, alive
