"""What the comparison needs of another transfer engine."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Literal, Protocol

from pool import Pages, Pool
from workload import Medium

Operation = Literal["READ", "WRITE"]


@dataclasses.dataclass(frozen=True)
class Address:
    engine: bytes  # In the peer's own terms.
    pool: int


class Endpoint(Protocol):
    """One process's engine, with its pool registered."""

    address: Address

    def connect(self, remote: Address) -> None:
        """Does whatever can be done once for all requests."""

    def move(self, operation: Operation, local: Pages, remote: Pages) -> None:
        """Moves a request for each row of the page tables, and returns when all are complete."""


@dataclasses.dataclass(frozen=True)
class Tuning:
    name: str
    open: Callable[[Pool], Endpoint]
    environment: Mapping[str, str]


@dataclasses.dataclass(frozen=True)
class Peer:
    name: str
    package: str
    tunings: Mapping[Medium, tuple[Tuning, ...]]  # Only for the media that it has.


class PeerError(Exception):
    """A peer could not start, failed a transfer, or delivered wrong bytes."""
