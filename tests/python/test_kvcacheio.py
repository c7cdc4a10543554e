"""Each operation against plain PyTorch indexing."""

import inspect

import pytest
import torch
from support import needs_gpu, noise

from kvhaul import kvcacheio

LAYERS, PAGES, PAGE_SIZE, HEADS, SIZE = 3, 6, 4, 2, 24
SLOTS, ITEM, LAYER_ID = PAGES * PAGE_SIZE, HEADS * SIZE * 2, 1
# Each parameter's name, in order, and the forms of the source and the destination.
OPERATIONS = {
    "per_layer": ("src_k dst_k src_v dst_v * item_size", "one", "one"),
    "per_layer_pf_lf": ("src_k dst_k src_v dst_v * layer_id item_size src_layout_dim", "pf", "one"),
    "per_layer_ph_lf": (
        "src_k dst_k src_v dst_v * layer_id item_size src_layout_dim page_size head_num",
        "ph",
        "one",
    ),
    "all_layer": (
        "src_k_layers dst_k_layers src_v_layers dst_v_layers * item_size num_layers",
        "lf",
        "lf",
    ),
    "all_layer_lf_pf": (
        "src_k_layers dst_k src_v_layers dst_v * item_size dst_layout_dim num_layers",
        "lf",
        "pf",
    ),
    "all_layer_lf_ph": (
        "src_k_layers dst_k src_v_layers dst_v * item_size dst_layout_dim num_layers "
        "page_size head_num",
        "lf",
        "ph",
    ),
    "per_layer_mla": ("src dst * item_size", "one", "one"),
    "per_layer_mla_pf_lf": ("src dst * layer_id item_size src_layout_dim", "pf", "one"),
    "all_layer_mla": ("src_layers dst_layers * item_size num_layers", "lf", "lf"),
    "all_layer_mla_lf_pf": ("src_layers dst * item_size dst_layout_dim num_layers", "lf", "pf"),
}
NUMBERS = {
    "item_size": ITEM,
    "layer_id": LAYER_ID,
    "src_layout_dim": LAYERS * ITEM,
    "dst_layout_dim": LAYERS * ITEM,
    "num_layers": LAYERS,
    "page_size": PAGE_SIZE,
    "head_num": HEADS,
}


class Half:
    """The keys or the values of one side. The page-major forms are those of a host tier."""

    def __init__(self, form, device, pinned=False):
        self.form = form
        self.order = {"pf": "BPLHD", "ph": "BHPLD"}.get(form, "LBPHD")
        sizes = {"L": LAYERS, "B": PAGES, "P": PAGE_SIZE, "H": HEADS, "D": SIZE}
        self.stored = noise(*(sizes[name] for name in self.order))
        if device == "cuda":
            pinned = pinned or form in ("pf", "ph")
            self.stored = self.stored.pin_memory() if pinned else self.stored.cuda()
        self.argument = self.stored[LAYER_ID] if form == "one" else self.stored
        if form == "lf":
            addresses = [layer.data_ptr() for layer in self.stored]
            self.argument = torch.tensor(addresses, dtype=torch.uint64, device=device)

    def rows(self):
        """A copy, as [layer, slot, head, channel]."""
        if torch.cuda.is_available():
            torch.cuda.synchronize()
        by_layer = self.stored.cpu().permute([self.order.index(name) for name in "LBPHD"])
        return by_layer.flatten(1, 2).clone()


@pytest.mark.parametrize("name", OPERATIONS)
def test_an_operation_moves_its_rows_and_no_others(name, device):
    parameters, source_form, destination_form = OPERATIONS[name]
    parameters = parameters.replace("*", "src_indices dst_indices").split()
    function = getattr(kvcacheio, f"transfer_kv_{name}")
    assert [(p.name, p.default) for p in inspect.signature(function).parameters.values()] == [
        *((parameter, inspect.Parameter.empty) for parameter in parameters),
        ("block_quota", 2),
        ("num_warps_per_block", 32),
    ]
    parts = [""] if "mla" in name else ["_k", "_v"]
    halves = {part: (Half(source_form, device), Half(destination_form, device)) for part in parts}
    arguments = dict(NUMBERS)
    for part, (source, destination) in halves.items():
        arguments[f"src{part}"] = arguments[f"src{part}_layers"] = source.argument
        arguments[f"dst{part}"] = arguments[f"dst{part}_layers"] = destination.argument
    layers = slice(LAYER_ID, LAYER_ID + 1) if destination_form == "one" else slice(None)

    for count in (9, 0, SLOTS, 1):
        taken, places = torch.randint(SLOTS, (count,)), torch.randperm(SLOTS)[:count]
        arguments |= {"src_indices": taken.to(device), "dst_indices": places.to(device)}
        expected = {part: destination.rows() for part, (_, destination) in halves.items()}
        function(*(arguments[parameter] for parameter in parameters))
        for part, (source, destination) in halves.items():
            expected[part][layers, places] = source.rows()[layers, taken]
            assert destination.rows().equal(expected[part])


@pytest.mark.parametrize("indices_on_host", [True, False])
@pytest.mark.parametrize("name", ["per_layer", "per_layer_mla", "all_layer", "all_layer_mla"])
def test_slots_may_overlap_within_one_cache(name, device, indices_on_host):
    form = OPERATIONS[name][1]
    halves = [Half(form, device) for _ in range(1 if "mla" in name else 2)]
    taken, places = torch.arange(SLOTS - 1), torch.arange(1, SLOTS)
    layers = slice(LAYER_ID, LAYER_ID + 1) if form == "one" else slice(None)
    before = [half.rows() for half in halves]
    where = "cpu" if indices_on_host else device
    getattr(kvcacheio, f"transfer_kv_{name}")(
        *(tensor for half in halves for tensor in (half.argument, half.argument[:])),
        taken.to(where),
        places.to(where),
        *([ITEM] if form == "one" else [ITEM, LAYERS]),
    )
    for half, expected in zip(halves, before, strict=True):
        expected[layers, places] = expected[layers, taken]
        assert half.rows().equal(expected)


@pytest.mark.parametrize("indices_on_host", [True, False])
def test_direct_serves_layers_of_unequal_rows(device, indices_on_host):
    sources = [noise(SLOTS, HEADS, size, device=device) for size in (SIZE, 16, SIZE)]
    destinations = [noise(2 * SLOTS, *source.shape[1:]) for source in sources]
    expected = [destination.clone() for destination in destinations]
    if device == "cuda":
        destinations = [destination.pin_memory() for destination in destinations]
    taken, places = torch.tensor([4, 5, 6, 7, 0, 9]), torch.tensor([40, 41, 42, 43, 8, 2])
    where = "cpu" if indices_on_host else device
    kvcacheio.transfer_kv_direct(sources, destinations, taken.to(where), places.to(where), 2)
    for source, destination, rows in zip(sources, destinations, expected, strict=True):
        rows[places] = source.cpu()[taken]
        assert destination.equal(rows)


def test_bad_arguments_are_value_errors_that_change_nothing():
    source, destination = noise(SLOTS, LAYERS, ITEM // 2), noise(SLOTS, ITEM // 2)
    before, two = destination.clone(), torch.arange(2)
    direct, one_layer = kvcacheio.transfer_kv_direct, kvcacheio.transfer_kv_per_layer_mla_pf_lf
    table = torch.tensor([source.data_ptr()])
    for phrase, function, *arguments in [
        ("2 source layers", direct, [source, source], [destination], two, two, 1),
        ("2 source indices", direct, [source], [destination], two, two[:1], 1),
        ("whole pages of 0", direct, [source], [destination], two, two, 0),
        ("whole pages of 3", direct, [source], [destination], two, two, 3),
        ("slots have", direct, [source], [destination], two, two, 1),
        ("do not lie within", one_layer, source, destination, two, two, 3, ITEM, 3 * ITEM),
        ("positive", one_layer, source, destination, two, two, 0, 0, 3 * ITEM),
        ("out of range", one_layer, source, destination, two, two + 23, 0, ITEM, 3 * ITEM),
        ("not contiguous", one_layer, source[:, 0], destination, two, two, 0, ITEM, ITEM),
        ("2 addresses", kvcacheio.transfer_kv_all_layer_mla, table, table, two, two, ITEM, 2),
    ]:
        with pytest.raises(ValueError, match=phrase):
            function(*arguments)
    assert destination.equal(before)


@needs_gpu
def test_a_graph_backs_up_to_pinned_layers_at_the_latest_indices():
    source, destination = Half("lf", "cuda"), Half("lf", "cuda", pinned=True)
    slots, graph = torch.tensor([0], device="cuda"), torch.cuda.CUDAGraph()
    arguments = (source.argument, destination.argument, slots, slots, ITEM, LAYERS)
    expected = destination.rows()
    kvcacheio.transfer_kv_all_layer_mla(*arguments)
    with torch.cuda.graph(graph):
        kvcacheio.transfer_kv_all_layer_mla(*arguments)
    slots.fill_(5)
    graph.replay()
    expected[:, [0, 5]] = source.rows()[:, [0, 5]]
    assert destination.rows().equal(expected)


@needs_gpu
def test_a_bad_index_on_the_gpu_is_skipped_and_a_later_call_raises():
    source, destination = noise(4, 8, device="cuda"), noise(4, 8, device="cuda")
    before, slots = destination.clone(), torch.tensor([0], device="cuda")
    kvcacheio.transfer_kv_per_layer_mla(source, destination, slots + 4, slots, 16)
    assert destination.equal(before)
    with pytest.raises(ValueError, match="earlier transfer"):
        kvcacheio.transfer_kv_per_layer_mla(source, destination, slots, slots, 16)
