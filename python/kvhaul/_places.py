"""Where a pool lies in memory, and a request in a pool."""

from dataclasses import KW_ONLY, dataclass, field

from kvhaul._types import Ids


@dataclass(slots=True)
class Buffers:
    """Descriptors, as serving engines list them. They keep nothing alive."""

    data_ptrs: list[int]
    lengths: list[int]
    item_sizes: list[int]  # Of one page, or one state slot.


@dataclass(slots=True, kw_only=True)
class Selection:
    """Where one request lies. Tables start at token 0, and are read on the host."""

    tokens: int
    prefix: int = 0  # Leading tokens to leave out.
    pages: Ids = field(default_factory=list)
    state_slot: int | None = None
    group_pages: dict[str, Ids] = field(default_factory=dict)
    by_slot: bool = False  # The tables hold an id for each slot rather than for each page.


@dataclass(slots=True)
class Indices:
    """Slots of a pool. A tensor is of int64, and one on the GPU is read in stream order."""

    ids: Ids
    _: KW_ONLY
    by_page: bool = False  # Each id names a whole page.
    map: Ids | None = None  # The ids are logical, and slot s lies at map[s].


@dataclass(slots=True, kw_only=True)
class Row:
    """What a RequestTable has for a request."""

    index: int
    state_slot: int | None
    checkpoints: list[int]
