"""NIXL on its UCX backend, used as vLLM's connector uses it."""

import functools
import os
import time

import numpy as np

from peer import Address, Operation, Peer, PeerError, Tuning
from pool import Pages, Pool, run_indices
from workload import PLANES, Medium

_NAP_S = 100e-6


class NixlEndpoint:
    def __init__(self, pool: Pool, *, threads: int, naps: bool) -> None:
        import nixl_cu12 as nixl  # Only now, so that a failure to load is this peer's alone.

        self._pool = pool
        self._naps = naps
        self._agent = nixl.nixl_agent(f"agent-{os.getpid()}", nixl.nixl_agent_config(backends=[]))
        backend = {
            "num_threads": str(threads),
            "split_batch_size": "8",  # By default, threads share no request under 1,024 runs.
            "ucx_error_handling_mode": "none",  # Lets UCX choose among all its transports.
        }
        self._agent.create_backend("UCX", backend)
        self._agent.register_memory([(pool.address, pool.size, 0, "")], "DRAM")
        self.address = Address(self._agent.get_agent_metadata(), pool.address)

    def connect(self, remote: Address) -> None:
        name = self._agent.add_remote_agent(remote.engine)
        self._local = self._prepare("NIXL_INIT_AGENT", self._pool.address)
        self._remote = self._prepare(name, remote.pool)

    def move(self, operation: Operation, local: Pages, remote: Pages) -> None:
        workload = self._pool.workload
        posted = []
        for local_pages, remote_pages in zip(local, remote, strict=True):
            # NIXL merges neighbouring descriptors here.
            request = self._agent.make_prepped_xfer(
                operation,
                self._local,
                run_indices(workload, local_pages),
                self._remote,
                run_indices(workload, remote_pages),
            )
            if self._agent.transfer(request) == "ERR":
                raise PeerError("a transfer was refused")
            posted.append(request)
        for request in posted:
            self._finish(request)

    def _prepare(self, agent: str, address: int) -> object:
        """Describes all runs of a pool as one strided descriptor."""
        workload = self._pool.workload
        run, count = workload.run_bytes, PLANES * workload.pool_pages
        descriptors = np.array([[address, run, 0, run, count]], np.uint64)
        return self._agent.prep_xfer_dlist(agent, descriptors, "DRAM")

    def _finish(self, request: object) -> None:
        while (state := self._agent.check_xfer_state(request)) == "PROC":
            if self._naps:  # Leaves the core to the progress threads.
                time.sleep(_NAP_S)
        if state != "DONE":
            raise PeerError("a transfer failed")
        self._agent.release_xfer_handle(request)


def _tuning(name: str, ucx: dict[str, str], *, threads: int = 0, naps: bool = False) -> Tuning:
    return Tuning(
        name,
        functools.partial(NixlEndpoint, threads=threads, naps=naps),
        {"NIXL_LOG_LEVEL": "WARN"} | ucx,
    )


_TCP = {"UCX_TLS": "tcp"}
_WIDE_TCP = _TCP | {"UCX_TCP_TX_SEG_SIZE": "1M", "UCX_TCP_RX_SEG_SIZE": "1M"}
_MESSAGES = _WIDE_TCP | {"UCX_TCP_PUT_ENABLE": "n"}  # Faster for short runs.
_SHM = {"UCX_TLS": "sm"}
_WIDE_SHM = _SHM | {"UCX_MM_SEG_SIZE": "64K", "UCX_MM_FIFO_SIZE": "1024"}

NIXL = Peer(
    name="NIXL",
    package="nixl-cu12",
    tunings={
        Medium.TCP: (
            _tuning("default segments", _TCP),
            _tuning("1 MiB segments, naps between polls", _WIDE_TCP, naps=True),
            _tuning("1 MiB segments, 2 threads", _WIDE_TCP, threads=2, naps=True),
            _tuning("1 MiB active messages", _MESSAGES),
            _tuning("1 MiB active messages, naps between polls", _MESSAGES, naps=True),
        ),
        Medium.SHM: (
            _tuning("default segments", _SHM),
            _tuning("64 KiB segments", _WIDE_SHM),
            _tuning("64 KiB segments, 2 threads", _WIDE_SHM, threads=2, naps=True),
        ),
    },
)
