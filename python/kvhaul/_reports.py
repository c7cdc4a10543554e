"""What agents and transfers tell their callers. Times are in seconds."""

from dataclasses import dataclass

from kvhaul._layout import Layout
from kvhaul._native import EventKind, Path


@dataclass(slots=True, kw_only=True)
class PathStats:
    """The part of a receive that came from one rank by one path."""

    source_rank: int
    path: Path
    wire: str
    bytes: int
    reason: str
    fell_back: bool


@dataclass(slots=True, kw_only=True)
class TransferStats:
    bytes: int
    elapsed: float
    paths: list[PathStats]  # Only for a receive.


@dataclass(slots=True, kw_only=True)
class PeerInfo:
    instance: str
    ranks: int
    same_machine: bool
    wire: str
    pools: dict[str, Layout]  # Its leader's, by name.


@dataclass(slots=True, kw_only=True)
class Event:
    """What another instance asks of a store. The members from `leader` on are an offer's."""

    kind: EventKind
    id: int
    instance: str
    key: str
    attempt: int
    question: str
    leader: str
    tokens: int
    prefix: int
    timeout: float
