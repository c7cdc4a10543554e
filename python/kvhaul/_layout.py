"""Where each element of one rank's cache lies. Strides and offsets are in bytes."""

from dataclasses import dataclass, field

from kvhaul import _native
from kvhaul._native import DType

_WHOLE = -1


@dataclass(slots=True, kw_only=True)
class Axis:
    """This rank holds [begin, begin + size) of an axis whose unsharded length is `total`."""

    name: str
    total: int
    begin: int = 0
    size: int = _WHOLE
    stride: int

    def __post_init__(self) -> None:
        if self.size == _WHOLE:
            self.size = self.total


@dataclass(slots=True, kw_only=True)
class Plane:
    """Where one layer of a field starts."""

    layer: int
    buffer: int = 0  # Among the state buffers for a state group, else among the KV buffers.
    offset: int = 0
    scale: float = 1  # What FP8 values were divided by.


@dataclass(slots=True, kw_only=True)
class Field:
    """One named array in each layer, such as "key" or "ssm"."""

    name: str
    dtype: DType = DType.BF16
    page_stride: int
    slot_stride: int = 0
    axes: list[Axis]
    planes: list[Plane]


@dataclass(slots=True, kw_only=True)
class TokenShard:
    """Context parallelism: token t lies on rank t // interleave % ranks."""

    ranks: int = 1
    rank: int = 0
    interleave: int = 1


@dataclass(slots=True, kw_only=True)
class Group:
    """Fields that share one page table."""

    name: str
    state: bool = False  # One slot for each request, rather than for each token.
    format: str = ""  # For reports only.
    pages: int
    page_size: int = 1
    tokens_per_slot: int = 1
    window: int = 0
    shard: TokenShard = field(default_factory=TokenShard)
    fields: list[Field]


@dataclass(slots=True, kw_only=True)
class GroupOptions:
    """What may differ between the attention groups of one layout."""

    page_size: int | None = None
    pages: int | None = None
    format: str | None = None
    kv_dtype: DType | None = None


@dataclass(slots=True, kw_only=True)
class Layout:
    """The cache of one rank: a plain value, made by `for_model` or by hand."""

    model: str = ""
    layers: int  # Of the whole model.
    last_stage: bool = True
    groups: list[Group]

    for_model = staticmethod(_native.layout_for_model)

    def validate(self) -> None:
        _native.validate_layout(self)

    def bytes_per_token(self) -> int:
        return _native.bytes_per_token(self)

    def state_bytes(self) -> int:
        return _native.state_bytes(self)

    def request_bytes(self, tokens: int) -> int:
        return _native.request_bytes(self, tokens)

    def pool_bytes(self) -> int:
        return _native.pool_bytes(self)

    def to_json(self) -> str:
        return _native.layout_json(self)

    def __str__(self) -> str:
        return _native.layout_report(self)


@dataclass(slots=True, kw_only=True)
class RoutePlan:
    """What one rank would send to another."""

    source: int
    destination: int
    bytes: int
    runs: int
