"""The `transfer_kv_*` functions of TokenSpeed's kvcacheio, each as one `kvhaul.copy`.

Indices are int64 slot ids, and sizes are bytes. `item_size` is one slot of one layer, and
`*_layout_dim` one slot of all layers. `*_layers` are uint64 tables of the layers' addresses. lf is
layer-first, pf page-first and ph page-head. Copies are queued on the current stream, and host
tensors must then be pinned. With every tensor on the CPU, they are done on return.
"""

import ctypes
import functools
from collections.abc import Sequence

import torch
from torch import Tensor

from kvhaul._engine_pools import Rows, over_lists, over_tables, over_tensors, over_two_tables
from kvhaul._errors import invalid
from kvhaul._native import CopyMethod, Pool, copy

__all__ = [
    "transfer_kv_all_layer",
    "transfer_kv_all_layer_lf_pf",
    "transfer_kv_all_layer_lf_ph",
    "transfer_kv_all_layer_mla",
    "transfer_kv_all_layer_mla_lf_pf",
    "transfer_kv_direct",
    "transfer_kv_per_layer",
    "transfer_kv_per_layer_mla",
    "transfer_kv_per_layer_mla_pf_lf",
    "transfer_kv_per_layer_pf_lf",
    "transfer_kv_per_layer_ph_lf",
]

_WARPS_IN_OUR_BLOCK = 32


@functools.cache
def _skipped_word() -> tuple[Tensor, ctypes.c_int32]:
    word = torch.zeros(1, dtype=torch.int32, device="cpu", pin_memory=True)
    return word, ctypes.c_int32.from_address(word.data_ptr())


def _launch(
    src: Pool, src_indices: Tensor, dst: Pool, dst_indices: Tensor, blocks: int, warps: int
) -> None:
    if blocks < 1 or warps < 1:
        raise invalid("block_quota and num_warps_per_block must be positive")
    skipped = None
    if torch.cuda.is_initialized():  # type: ignore[no-untyped-call]
        # A kernel cannot raise, so the next call does, as with CUDA's own errors.
        skipped, seen = _skipped_word()
        if seen.value:
            seen.value = 0
            raise invalid("an earlier transfer left out rows, for a bad index or layer address")
    quota = -(-blocks * warps // _WARPS_IN_OUR_BLOCK)
    copy(src, src_indices, dst, dst_indices, block_quota=quota, skipped=skipped)


def transfer_kv_per_layer(
    src_k: Tensor,
    dst_k: Tensor,
    src_v: Tensor,
    dst_v: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    source = over_tensors([src_k, src_v], Rows(item_size, item_size))
    destination = over_tensors([dst_k, dst_v], Rows(item_size, item_size))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_per_layer_pf_lf(
    src_k: Tensor,
    dst_k: Tensor,
    src_v: Tensor,
    dst_v: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    item_size: int,
    src_layout_dim: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    source = over_tensors(
        [src_k, src_v], Rows(item_size, src_layout_dim), range(layer_id, layer_id + 1)
    )
    destination = over_tensors([dst_k, dst_v], Rows(item_size, item_size))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_per_layer_ph_lf(
    src_k: Tensor,
    dst_k: Tensor,
    src_v: Tensor,
    dst_v: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    item_size: int,
    src_layout_dim: int,
    page_size: int,
    head_num: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    paged = Rows(item_size, src_layout_dim, head_num, page_size)
    source = over_tensors([src_k, src_v], paged, range(layer_id, layer_id + 1))
    destination = over_tensors([dst_k, dst_v], Rows(item_size, item_size, head_num))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_all_layer(
    src_k_layers: Tensor,
    dst_k_layers: Tensor,
    src_v_layers: Tensor,
    dst_v_layers: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    num_layers: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    rows = Rows(item_size, item_size)
    sides = [src_k_layers, src_v_layers], [dst_k_layers, dst_v_layers]
    source, destination = over_two_tables(sides, rows, num_layers, src_indices, dst_indices)
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_all_layer_lf_pf(
    src_k_layers: Tensor,
    dst_k: Tensor,
    src_v_layers: Tensor,
    dst_v: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    dst_layout_dim: int,
    num_layers: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    rows = Rows(item_size, item_size)
    source = over_tables([src_k_layers, src_v_layers], rows, num_layers, src_indices)
    destination = over_tensors([dst_k, dst_v], Rows(item_size, dst_layout_dim), range(num_layers))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_all_layer_lf_ph(
    src_k_layers: Tensor,
    dst_k: Tensor,
    src_v_layers: Tensor,
    dst_v: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    dst_layout_dim: int,
    num_layers: int,
    page_size: int,
    head_num: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    rows = Rows(item_size, item_size, head_num)
    paged = Rows(item_size, dst_layout_dim, head_num, page_size)
    source = over_tables([src_k_layers, src_v_layers], rows, num_layers, src_indices)
    destination = over_tensors([dst_k, dst_v], paged, range(num_layers))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_per_layer_mla(
    src: Tensor,
    dst: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    source = over_tensors([src], Rows(item_size, item_size))
    destination = over_tensors([dst], Rows(item_size, item_size))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_per_layer_mla_pf_lf(
    src: Tensor,
    dst: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    layer_id: int,
    item_size: int,
    src_layout_dim: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    source = over_tensors([src], Rows(item_size, src_layout_dim), range(layer_id, layer_id + 1))
    destination = over_tensors([dst], Rows(item_size, item_size))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_all_layer_mla(
    src_layers: Tensor,
    dst_layers: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    num_layers: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    rows = Rows(item_size, item_size)
    sides = [src_layers], [dst_layers]
    source, destination = over_two_tables(sides, rows, num_layers, src_indices, dst_indices)
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_all_layer_mla_lf_pf(
    src_layers: Tensor,
    dst: Tensor,
    src_indices: Tensor,
    dst_indices: Tensor,
    item_size: int,
    dst_layout_dim: int,
    num_layers: int,
    block_quota: int = 2,
    num_warps_per_block: int = 32,
) -> None:
    source = over_tables([src_layers], Rows(item_size, item_size), num_layers, src_indices)
    destination = over_tensors([dst], Rows(item_size, dst_layout_dim), range(num_layers))
    _launch(source, src_indices, destination, dst_indices, block_quota, num_warps_per_block)


def transfer_kv_direct(
    src_layers: Sequence[Tensor],
    dst_layers: Sequence[Tensor],
    src_indices: Tensor,
    dst_indices: Tensor,
    page_size: int,
) -> None:
    """By the copy engine, with consecutive slots merged. It waits to read indices from the GPU."""
    if len(src_layers) != len(dst_layers):
        raise invalid(f"there are {len(src_layers)} source layers, and {len(dst_layers)} others")
    if len(src_indices) != len(dst_indices):
        raise invalid(f"there are {len(src_indices)} source indices, and {len(dst_indices)} others")
    if page_size <= 0 or len(src_indices) % page_size:
        raise invalid(f"{len(src_indices)} indices are not whole pages of {page_size}")
    if src_layers:
        source, destination = over_lists(src_layers, dst_layers)
        copy(source, src_indices, destination, dst_indices, method=CopyMethod.ENGINE)
