"""What every contender moves: requests of shuffled pages, with one run per page and plane."""

import dataclasses
import enum

LAYERS = 4
PLANES = 2 * LAYERS  # Keys and values.
REQUESTS = 8
PASSES = 3  # A figure is the best of this many.
SPARE_PAGES = 4  # As in kvhaul bench: they stay empty, so a stray write shows.

KIB = 1 << 10
MIB = 1 << 20


class Medium(enum.StrEnum):
    TCP = "TCP over loopback"
    SHM = "shared memory"


@dataclasses.dataclass(frozen=True)
class Workload:
    run_bytes: int
    pages_per_request: int

    @property
    def runs(self) -> int:
        return REQUESTS * self.pages_per_request * PLANES

    @property
    def total_bytes(self) -> int:
        return self.runs * self.run_bytes

    @property
    def pool_pages(self) -> int:
        return REQUESTS * self.pages_per_request + SPARE_PAGES

    def at_most(self, *, runs: int, total_bytes: int) -> "Workload":
        """The same run length with shorter requests, of one page at least."""
        pages = min(self.runs, runs, total_bytes // self.run_bytes) // (REQUESTS * PLANES)
        return Workload(self.run_bytes, max(pages, 1))


def _sized(run_bytes: int, total_bytes: int) -> Workload:
    return Workload(run_bytes, total_bytes // (run_bytes * REQUESTS * PLANES))


# Short runs get fewer bytes because the peers need seconds for them.
WORKLOADS = (
    _sized(256, 64 * MIB),
    _sized(KIB, 64 * MIB),
    _sized(4 * KIB, 128 * MIB),
    _sized(32 * KIB, 256 * MIB),
    _sized(256 * KIB, 256 * MIB),
    _sized(2 * MIB, 256 * MIB),
)


def size_text(count: int) -> str:
    for unit, name in ((MIB, "MiB"), (KIB, "KiB")):
        if count >= unit:
            return f"{count / unit:g} {name}"
    return f"{count} B"
