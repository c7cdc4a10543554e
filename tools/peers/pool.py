"""A layer-first pool in host memory for a peer to move, and the check of its bytes."""

import numpy as np
import numpy.typing as npt

from workload import PLANES, REQUESTS, Workload

Pages = npt.NDArray[np.int32]

_ALIGNMENT = 4096
_ODD_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class Pool:
    """Holds its requests in shuffled pages. Each word of them is unique, and none is zero."""

    def __init__(self, workload: Workload, seed: int) -> None:
        self.workload = workload
        self.size = PLANES * workload.pool_pages * workload.run_bytes
        memory = np.empty(self.size + _ALIGNMENT, np.uint8)  # NumPy asks for huge pages.
        aligned = memory[-memory.ctypes.data % _ALIGNMENT :][: self.size]
        self.address: int = aligned.ctypes.data
        self._words = aligned.view(np.uint64).reshape(PLANES, workload.pool_pages, -1)
        self.clear()

        pages = np.random.default_rng(seed).permutation(workload.pool_pages).astype(np.int32)
        self._used, self._spare = np.split(pages, [REQUESTS * workload.pages_per_request])
        self.page_tables: Pages = self._used.reshape(REQUESTS, -1)

    def clear(self) -> None:
        self._words.fill(0)

    def fill(self) -> None:
        for plane, words in enumerate(self._words):
            words[self._used] = self._contents(plane)

    def is_filled(self) -> bool:
        return not self._words[:, self._spare].any() and all(
            np.array_equal(words[self._used], self._contents(plane))
            for plane, words in enumerate(self._words)
        )

    def _contents(self, plane: int) -> npt.NDArray[np.uint64]:
        count = len(self._used) * self._words.shape[2]
        words = np.arange(1 + plane * count, 1 + (plane + 1) * count, dtype=np.uint64)
        words *= _ODD_MULTIPLIER
        return words.reshape(len(self._used), -1)


def run_indices(workload: Workload, pages: Pages) -> Pages:
    """Where the runs of these pages lie in a pool, plane by plane, counted in runs."""
    planes = np.arange(PLANES, dtype=np.int32) * workload.pool_pages
    return np.add.outer(planes, pages).ravel()
