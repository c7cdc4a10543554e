"""Copies, rows, slots and the mirror."""

import torch
from support import HEADS, HYBRID, MODEL, SIZE, Cache, noise, refused

import kvhaul
from kvhaul import Code, Indices, Layout, Pool, Selection


def test_copies_go_by_selection_page_or_mapped_slot(device):
    source, destination = Cache(device=device), Cache(device=device)
    expected = destination.rows.clone()
    skipped = torch.zeros(1, dtype=torch.int32, device=device)

    first, last = Selection(tokens=3, pages=[0]), Selection(tokens=3, pages=[5])
    kvhaul.copy(source.pool, first, destination.pool, last)
    expected[:, :, 20:23] = source.rows[:, :, :3]
    pages = Indices([1], by_page=True)
    kvhaul.copy(source.pool, pages, destination.pool, pages, first_layer=1, layer_count=1)
    expected[:, 1, 4:8] = source.rows[:, 1, 4:8]
    ids, places = torch.tensor([1, 0], device=device), torch.tensor([13, 11], device=device)
    kvhaul.copy(source.pool, ids, destination.pool, Indices(ids, map=places), skipped=skipped)
    expected[:, :, [11, 13]] = source.rows[:, :, [1, 0]]

    assert destination.rows.equal(expected) and not skipped
    for wrong in (ids.int(), torch.arange(4)[::2], ids[None]):
        with refused("contiguous vector of int64"):
            kvhaul.copy(source.pool, wrong, destination.pool, ids)


def test_rows_are_converted_and_a_short_matrix_is_refused(device):
    cache = Cache(device=device)
    values = torch.randn(4, 2, HEADS, SIZE, device=device)[:, 1]
    kvhaul.write_rows(cache.pool, "value", 1, [9, 2, 3, 0], [values])
    assert cache.rows[1, 1, [9, 2, 3, 0]].equal(values.half())

    read = torch.zeros(4, HEADS * SIZE, device=device)
    kvhaul.read_rows(cache.pool, "key", 0, Indices([2], by_page=True), [read])
    assert read.equal(cache.rows[0, 0, 8:12].flatten(1).float())
    with refused("each of the 8 slots"):
        kvhaul.read_rows(cache.pool, "key", 0, Indices([2, 3], by_page=True), [read])
    with refused("contiguous"):
        kvhaul.read_rows(cache.pool, "key", 0, [0, 1, 2, 3], [values.transpose(1, 2)])


def test_fp8_tensors_hold_what_pytorch_would_round_to(device):
    layout = Layout.for_model(MODEL, kv_dtype=kvhaul.DType.FP8_E4M3)
    kv = torch.zeros(4, 16, HEADS, SIZE, dtype=torch.float8_e4m3fn, device=device)
    values = noise(16, HEADS, SIZE, device=device).bfloat16()
    kvhaul.write_rows(Pool.wrap(layout, list(kv)), "key", 0, list(range(16)), [values])
    assert kv[0].float().equal(values.to(torch.float8_e4m3fn).float())


def test_a_request_table_hands_out_zeroed_state_and_selections(device):
    layout = Layout.for_model(HYBRID, page_size=1, pages=8, state_slots=3)
    kv = [noise(8, HEADS, SIZE, device=device) for _ in range(4)]
    ssm = torch.randn(3, 2, 5, 4, device=device)
    pool = Pool.wrap(layout, kv, [noise(3, 10, 3, device=device), ssm])
    state = kvhaul.StateSlots(pool, padding=True, draft_tokens=2)
    table = kvhaul.RequestTable(1, state=state)
    slots = kvhaul.SlotAllocator(8, padding=True)

    row = table.open("request")
    assert row.state_slot != 0 and not ssm[row.state_slot].any()
    ids = slots.allocate(5)
    table.write("request", 0, ids)
    assert table.select("request") == Selection(
        tokens=5, pages=ids, state_slot=row.state_slot, by_slot=True
    )
    ssm[row.state_slot] = 7
    assert ssm[state.fork(row.state_slot)].eq(7).all()
    assert state.scratch.layout.groups[0].pages == 6
    with refused("", Code.RESOURCE_EXHAUSTED):
        slots.allocate(2**60)
    for user in (pool, state):
        with refused("in use", Code.FAILED_PRECONDITION):
            user.close()

    table.finish("request")
    slots.free(ids)
    assert (table.available, state.available, slots.available) == (1, 1, 7)
    for user in (table, state, pool):
        user.close()


def test_a_mirror_restores_a_request_to_other_pages(device):
    cache = Cache(device=device)
    saved = cache.rows[:, :, 4:8].clone()
    with kvhaul.Mirror(cache.pool, cache.layout) as mirror:
        snapshot = mirror.backup(Selection(tokens=4, pages=[1]))
        snapshot.backup.wait()
        assert mirror.available("full") == 5 and mirror.host.layout == cache.layout
        cache.rows.zero_()
        progress = mirror.reload([(snapshot, Selection(tokens=4, pages=[3]))])
        progress.wait_layer(1)
        assert cache.rows[:, :, 12:16].equal(saved)
    assert progress.done and progress.error is None and snapshot.selection.tokens == 4
    cache.pool.close()
