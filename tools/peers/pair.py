"""Times a peer between two fresh processes, and checks the bytes after each pass."""

import contextlib
import multiprocessing
import os
import time
from collections.abc import Iterator
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any

from peer import Address, Operation, PeerError, Tuning
from pool import Pages, Pool
from workload import Workload

_TIMEOUT_S = 60
_WARM_UP_PAGES = 16  # Of each request.

_PROCESSES = multiprocessing.get_context("forkserver")
_PROCESSES.set_forkserver_preload(["numpy.random", __name__])


class Pair:
    """A source and a sink that are connected."""

    def __init__(self, source: "_Remote", sink: "_Remote", workload: Workload) -> None:
        self._source, self._sink, self._workload = source, sink, workload
        source.call("fill")
        source.call("connect", *sink.call("describe"))
        sink.call("connect", *source.call("describe"))

    def best_gb_per_s(self, operation: Operation, *, passes: int, budget_s: float) -> float:
        """Warms up, then makes passes until there are enough or they have used up the budget."""
        initiator = self._sink if operation == "READ" else self._source
        initiator.call("move", operation, _WARM_UP_PAGES)
        seconds: list[float] = []
        while len(seconds) < passes and sum(seconds) < budget_s:
            self._sink.call("clear")
            seconds.append(initiator.call("move", operation, self._workload.pages_per_request))
            self._sink.call("check")
        return self._workload.total_bytes / min(seconds) / 1e9


@contextlib.contextmanager
def open_pair(tuning: Tuning, workload: Workload, log: Path) -> Iterator[Pair]:
    """The peers read their settings once, so each tuning needs processes of its own."""
    with _spawn(tuning, workload, 1, log) as source, _spawn(tuning, workload, 2, log) as sink:
        yield Pair(source, sink, workload)


class _Side:
    """What runs in each process."""

    def __init__(self, tuning: Tuning, workload: Workload, seed: int) -> None:
        os.environ.update(tuning.environment)
        self._pool = Pool(workload, seed)
        self._endpoint = tuning.open(self._pool)

    def describe(self) -> tuple[Address, Pages]:
        return self._endpoint.address, self._pool.page_tables

    def connect(self, address: Address, page_tables: Pages) -> None:
        self._endpoint.connect(address)
        self._remote_tables = page_tables

    def fill(self) -> None:
        self._pool.fill()

    def clear(self) -> None:
        self._pool.clear()

    def move(self, operation: Operation, pages: int) -> float:
        local, remote = self._pool.page_tables[:, :pages], self._remote_tables[:, :pages]
        start = time.perf_counter()
        self._endpoint.move(operation, local, remote)
        return time.perf_counter() - start

    def check(self) -> None:
        if not self._pool.is_filled():
            raise ValueError("wrong bytes arrived")


def _serve(pipe: Connection, tuning: Tuning, workload: Workload, seed: int, log: Path) -> None:
    with log.open("a") as file:
        os.dup2(file.fileno(), 1)
        os.dup2(file.fileno(), 2)
    try:
        side = _Side(tuning, workload, seed)
        while True:
            method, arguments = pipe.recv()
            pipe.send(getattr(side, method)(*arguments))
    except Exception as error:  # noqa: BLE001 - The peers' bindings raise types of their own.
        with contextlib.suppress(OSError, EOFError):
            pipe.send(PeerError(f"{type(error).__name__}: {error}"))
            while True:  # An exit would lose the message if the next call came first.
                pipe.recv()


class _Remote:
    """Calls the methods of a _Side in another process."""

    def __init__(self, pipe: Connection) -> None:
        self._pipe = pipe

    def call(self, method: str, *arguments: object) -> Any:
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(_TIMEOUT_S):
                raise PeerError(f"{method} took more than {_TIMEOUT_S} s")
            reply = self._pipe.recv()
        except (EOFError, OSError) as error:
            raise PeerError(f"its process died in {method}") from error
        if isinstance(reply, PeerError):
            raise reply
        return reply


@contextlib.contextmanager
def _spawn(tuning: Tuning, workload: Workload, seed: int, log: Path) -> Iterator[_Remote]:
    ours, theirs = _PROCESSES.Pipe()
    process = _PROCESSES.Process(target=_serve, args=(theirs, tuning, workload, seed, log))
    with theirs:
        process.start()
    with ours:
        try:
            yield _Remote(ours)
        finally:
            process.kill()
            process.join()
