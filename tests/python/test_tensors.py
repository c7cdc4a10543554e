"""Pools over tensors: their strides, their lifetime, and those that do not fit."""

import gc
import random
import weakref

import numpy as np
import pytest
import torch
from support import HEADS, HYBRID, LAYERS, MODEL, SIZE, Cache, noise, refused

import kvhaul
from kvhaul import Code, Layout, Memory, Pool

PAGES, PAGE_SIZE = 5, 4
SIZES = {"2": 2, "L": LAYERS, "B": PAGES, "P": PAGE_SIZE, "H": HEADS, "D": SIZE}
# What tells the buffers apart, and the dimensions of each.
FORMATS = {
    "layer-first": ("2L", "BPHD"),
    "page-first": ("2", "BPLHD"),
    "page-first-direct": ("2", "BLPHD"),
    "page-head": ("2", "BHPLD"),
    "vllm-nhd": ("L", "2BPHD"),
    "vllm-hnd": ("L", "2BHPD"),
    "flashinfer-nhd": ("L", "B2PHD"),
    "flashinfer-hnd": ("L", "B2HPD"),
    "cross-layer": ("", "BL2PHD"),
    "trtllm": ("", "BL2HPD"),
}


def layout_of(format="layer-first", model=MODEL, pages=PAGES):
    return Layout.for_model(model, page_size=PAGE_SIZE, pages=pages, format=format)


def view_in_disorder(storage, order, sizes, names, dice):
    view = storage
    for dimension, name in enumerate(order):
        view = view.narrow(
            dimension, dice.randint(0, view.shape[dimension] - sizes[name]), sizes[name]
        )
    return view.permute([order.index(name) for name in names])


@pytest.mark.parametrize("format", FORMATS)
def test_permuted_and_padded_views_get_their_rows_and_nothing_else(format, device):
    outer, inner = FORMATS[format]
    source = Cache(device=device, page_size=PAGE_SIZE, pages=PAGES)
    slots = torch.arange(PAGES * PAGE_SIZE).tolist()
    for seed in range(20):
        dice = random.Random(seed)
        order = dice.sample(outer + inner, 6)
        storage = noise(*(SIZES[name] + dice.randint(0, 2) for name in order), device=device)
        expected = storage.clone()
        view = view_in_disorder(storage, order, SIZES, outer + inner, random.Random(seed))
        buffers = [view]
        for _ in outer:
            buffers = [part for buffer in buffers for part in buffer]

        kvhaul.copy(source.pool, slots, Pool.wrap(layout_of(format), buffers), slots)

        view = view_in_disorder(expected, order, SIZES, "2LBPHD", random.Random(seed))
        view.copy_(source.rows.unflatten(2, (PAGES, PAGE_SIZE)))
        assert storage.equal(expected), f"seed {seed}"


def test_numpy_arrays_and_raw_bytes_serve_too():
    source = Cache()
    rows = np.zeros(source.rows.shape, np.float16)
    flat = [layer.reshape(-1).view(np.uint8) for part in rows for layer in part]
    kvhaul.copy(source.pool, [7], Pool.wrap(source.layout, flat), np.array([2]))
    assert np.array_equal(rows[:, :, 2], source.rows[:, :, 7].numpy())


def test_descriptors_come_back_and_serve_in_place_of_tensors():
    conv, ssm = noise(1, 10, 3), torch.randn(1, 2, 5, 4)
    kv = [noise(PAGES * PAGE_SIZE, HEADS, SIZE) for _ in range(4)]
    pool = Pool.wrap(layout_of(model=HYBRID), kv, [conv, ssm])
    assert pool.layout == layout_of(model=HYBRID)
    assert pool.state_buffers == kvhaul.Buffers(
        [conv.data_ptr(), ssm.data_ptr()], [60, 160], [60, 160]
    )
    assert pool.state_shard_dims == [10, 2]
    assert pool.memory() is Memory.HOST
    again = Pool.wrap(pool.layout, pool.kv_buffers, pool.state_buffers)
    assert again.kv_buffers.data_ptrs == [tensor.data_ptr() for tensor in kv]


def layers_of(*shape):
    return [noise(*shape) for _ in range(LAYERS)]


RIGHT = (2, PAGES, PAGE_SIZE, HEADS, SIZE)
READ_ONLY = np.zeros(RIGHT, np.float16)
READ_ONLY.flags.writeable = False


@pytest.mark.parametrize(
    ("tensors", "phrase"),
    [
        (layers_of(*RIGHT)[:1], "2 kv buffers, but there are 1"),
        (noise(LAYERS, *RIGHT), "one tensor"),
        ([noise(*RIGHT), None], r"kv\[1\] is not a writable tensor"),
        ([READ_ONLY, READ_ONLY], "not a writable tensor"),
        ([tensor.bfloat16() for tensor in layers_of(*RIGHT)], "type, FP16"),
        (layers_of(2, PAGES + 1, PAGE_SIZE, HEADS, SIZE), "with 5 pages"),
        (layers_of(2, PAGES - 1, PAGE_SIZE, HEADS, SIZE), "with 5 pages"),
        (layers_of(2, PAGES, HEADS, PAGE_SIZE, SIZE), "dimensions of the layout's format"),
        (layers_of(PAGES, 2, PAGE_SIZE, HEADS, SIZE), "dimensions of the layout's format"),
        ([noise(1, *RIGHT[1:]).expand(RIGHT)] * 2, "stride of 0"),
        ([noise(*RIGHT), noise(*RIGHT[:-1], 2 * SIZE)[..., :SIZE]], "other strides"),
        ([noise(*RIGHT)] * 2, "same address"),
    ],
)
def test_tensors_that_do_not_fit_are_refused(tensors, phrase):
    with refused(phrase):
        Pool.wrap(layout_of("vllm-nhd"), tensors)


def test_an_element_may_not_have_a_gap_in_it():
    gapped = [torch.zeros(2 * np.prod(RIGHT) * 2, dtype=torch.uint8)[::2] for _ in range(LAYERS)]
    with refused("gap"):
        Pool.wrap(layout_of("vllm-nhd"), gapped)


def test_a_pool_keeps_its_tensors_until_it_is_closed():
    arrays = [np.zeros(RIGHT, np.float16) for _ in range(LAYERS)]
    watched = weakref.ref(arrays[0])
    with kvhaul.Agent().register(layout_of("vllm-nhd"), arrays) as pool:
        del arrays
        gc.collect()
        assert watched() is not None
    assert watched() is None
    with refused("the Pool is closed"):
        pool.memory()


def test_arrays_show_a_pools_own_memory_and_keep_it_open(device):
    source = Cache(device=device)
    pool = Pool.allocate(source.layout, Memory.HOST if device == "cpu" else Memory.DEVICE)
    array = pool.kv_arrays()[1]
    rows = torch.as_tensor(np.asarray(array) if device == "cpu" else array, device=device)
    del array
    kvhaul.copy(source.pool, [5], pool, [0])
    assert rows.view(torch.float16)[: HEADS * SIZE].equal(source.rows[0, 1, 5].flatten())
    with refused("in use", Code.FAILED_PRECONDITION):
        pool.close()
    del rows
    pool.close()


def test_a_pool_in_use_does_not_hide_the_exception_of_its_block():
    with pytest.raises(KeyError), Pool.allocate(Layout.for_model(MODEL), Memory.HOST) as pool:
        arrays = pool.kv_arrays()
        raise KeyError(len(arrays))


def test_the_strides_of_a_view_are_never_applied_twice():
    layout = Layout.for_model(MODEL, page_size=HEADS, pages=2)
    views = [noise(2, HEADS, HEADS, SIZE).transpose(1, 2) for _ in range(4)]
    pool = Pool.wrap(layout, views)
    with refused("the layout that the pool was made from"):
        Pool.wrap(pool.layout, views)
    assert Pool.wrap(layout, views).layout == pool.layout
    assert Pool.wrap(pool.layout, pool.kv_buffers).layout == pool.layout
