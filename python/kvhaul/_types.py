"""What the package takes from other libraries."""

from collections.abc import Sequence
from typing import Any, Protocol, TypeAlias


class Tensor(Protocol):
    """A PyTorch tensor, a NumPy array, or whatever else speaks DLPack."""

    def __dlpack__(self) -> Any: ...


class TorchStream(Protocol):
    @property
    def cuda_stream(self) -> int: ...


Stream: TypeAlias = TorchStream | int  # An int is a cudaStream_t.
Ids: TypeAlias = Sequence[int] | Tensor
