import sys

from kvhaul._types import Stream


def address_of(stream: Stream | None) -> object:
    """None is PyTorch's current stream, or the default stream while PyTorch has not used CUDA."""
    if stream is None:
        torch = sys.modules.get("torch")
        stream = torch.cuda.current_stream() if torch and torch.cuda.is_initialized() else 0
    return getattr(stream, "cuda_stream", stream)
