"""Mooncake's transfer engine, with batches of merged runs as SGLang builds them."""

import collections
import functools
import os
from collections.abc import Iterator

import numpy as np

from peer import Address, Operation, Peer, PeerError, Tuning
from pool import Pages, Pool, run_indices
from workload import MIB, PLANES, Medium

_HOST = "127.0.0.1"
# Together they fill the queue for a peer, past which Mooncake fails transfers.
_BATCH_RUNS = 256
_BATCHES_IN_FLIGHT = 4

_Batch = tuple[list[int], list[int], list[int]]  # Local and remote addresses, and lengths.


class MooncakeEndpoint:
    def __init__(self, pool: Pool, *, niceness: int) -> None:
        # Only now, so that a failure to load is this peer's alone.
        from mooncake.engine import TransferEngine

        self._pool = pool
        self._niceness = niceness
        self._engine = TransferEngine()
        _require_zero(self._engine.initialize(_HOST, "P2PHANDSHAKE", "tcp", ""), "initialize")
        _require_zero(self._engine.register_memory(pool.address, pool.size), "register_memory")
        self.address = Address(f"{_HOST}:{self._engine.get_rpc_port()}".encode(), pool.address)

    def connect(self, remote: Address) -> None:
        self._remote = remote

    def move(self, operation: Operation, local: Pages, remote: Pages) -> None:
        # The bindings wait by spinning. Niceness is a thread's own, and favours the I/O threads.
        os.setpriority(os.PRIO_PROCESS, 0, self._niceness)
        submit = {
            "READ": self._engine.batch_transfer_async_read,
            "WRITE": self._engine.batch_transfer_async_write,
        }[operation]
        session = self._remote.engine.decode()
        posted: collections.deque[int] = collections.deque()
        for local_pages, remote_pages in zip(local, remote, strict=True):
            for batch in self._batches(local_pages, remote_pages):
                if len(posted) == _BATCHES_IN_FLIGHT:
                    self._finish([posted.popleft()])
                if not (batch_id := submit(session, *batch)):
                    raise PeerError("a batch was refused")
                posted.append(batch_id)
        self._finish(list(posted))

    def _batches(self, local: Pages, remote: Pages) -> Iterator[_Batch]:
        """Merges pages that are neighbours on both sides. The bindings take lists, not arrays."""
        workload = self._pool.workload
        starts = np.flatnonzero(np.r_[True, (np.diff(local) != 1) | (np.diff(remote) != 1)])
        run = np.int64(workload.run_bytes)
        here = self._pool.address + run * run_indices(workload, local[starts])
        there = self._remote.pool + run * run_indices(workload, remote[starts])
        lengths = run * np.tile(np.diff(starts, append=len(local)), PLANES)
        for first in range(0, len(lengths), _BATCH_RUNS):
            part = slice(first, first + _BATCH_RUNS)
            yield here[part].tolist(), there[part].tolist(), lengths[part].tolist()

    def _finish(self, batch_ids: list[int]) -> None:
        _require_zero(self._engine.get_batch_transfer_status(batch_ids), "a batch")


def _require_zero(status: int, what: str) -> None:
    if status != 0:
        raise PeerError(f"{what} failed with status {status}")


def _tuning(name: str, *, lanes: int, niceness: int) -> Tuning:
    environment = {
        "MC_FORCE_TCP": "1",  # Also skips the discovery of devices.
        "MC_LOG_LEVEL": "WARNING",
        "MC_TCP_ENABLE_CONNECTION_POOL": "1",
        "MC_TCP_LANES_PER_PEER": str(lanes),
        "MC_TCP_SLICE_SIZE": str(MIB),
    }
    return Tuning(name, functools.partial(MooncakeEndpoint, niceness=niceness), environment)


# The package is built without TENT, which holds Mooncake's shared memory transport.
MOONCAKE = Peer(
    name="Mooncake",
    package="mooncake-transfer-engine-non-cuda",
    tunings={
        Medium.TCP: (
            _tuning("4 connections", lanes=4, niceness=0),
            _tuning("4 connections, nice caller", lanes=4, niceness=10),
            _tuning("16 connections, nice caller", lanes=16, niceness=10),
        ),
    },
)
