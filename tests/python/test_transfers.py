"""What a scheduler needs of agents, through the Python package."""

import os
import pickle
import select
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
import torch
from support import MODEL, PATIENCE, Cache, needs_gpu, refused

import kvhaul
from kvhaul import Agent, Code, EventKind, Layout, Selection

SENT = Selection(tokens=7, pages=[5, 1])
TAKEN = Selection(tokens=7, pages=torch.tensor([1]))


class Pair:
    def __init__(self, device="cpu", **options):
        self.prefill, self.decode = Agent(instance="prefill", **options), Agent(**options)
        self.source = Cache(self.prefill, device=device)
        self.destination = Cache(self.decode, page_size=8, pages=2, device=device)
        self.expected = self.destination.rows.clone()
        self.peer = self.decode.connect(self.prefill.address)

    def send(self, key="key", selection=SENT, **options):
        return self.prefill.send(key, self.source.pool, selection, **options)

    def receive(self, key="key", selection=TAKEN, **options):
        return self.decode.receive(self.peer, key, self.destination.pool, selection, **options)

    def has_arrived(self, prefix=0):
        self.expected[:, :, 8 + prefix : 15] = self.source.rows[
            :, :, [20, 21, 22, 23, 4, 5, 6][prefix:]
        ]
        return self.destination.rows.equal(self.expected)


def eventually(probe):
    deadline = time.monotonic() + PATIENCE
    while not (result := probe()):
        assert time.monotonic() < deadline
        time.sleep(0.002)
    return result


@pytest.mark.parametrize("path", [kvhaul.Path.AUTO, kvhaul.Path.STAGED])
def test_a_request_arrives_with_its_attachment_and_is_drained(path, device):
    pair = Pair(device, path=path)
    key = "ключ \udcff\n"
    receive = pair.receive(key, Selection(tokens=7, prefix=2, pages=[1]), attempt=3)
    assert not receive.done and receive.error is None
    send = pair.send(key, attempt=3, late_attachment=True)
    assert eventually(lambda: send.receiver_prefix) == 2
    send.set_attachment(b"\0\xff")

    assert select.select([pair.decode.completion_fd], [], [], PATIENCE)[0]
    (ended,) = pair.decode.drain()
    assert {receive: "request"}[ended] == "request" and ended != send
    assert (ended.key, ended.attempt, ended.is_send) == (key, 3, False)
    assert ended.done and ended.error is None and ended.attachment == b"\0\xff"
    assert pair.has_arrived(prefix=2)
    assert ended.stats.bytes == 5 * pair.source.layout.bytes_per_token()
    assert 0 < ended.stats.elapsed < PATIENCE
    assert ended.stats.paths[0].path is (path if path is kvhaul.Path.STAGED else kvhaul.Path.MAPPED)
    send.wait(PATIENCE)
    assert "kvhaul_" in pair.decode.metrics()


def test_layers_land_as_they_are_published(device):
    pair = Pair(device)
    publisher = pair.prefill.new_publisher(pair.source.pool)
    receive = pair.receive()
    publisher.begin([(pair.send(selection=Selection(tokens=7), streamed=True), SENT)])
    publisher.publish(0)
    receive.wait_layer(0)
    assert receive.landed_layers == 1 and not receive.done
    publisher.publish(1)
    receive.wait(PATIENCE)
    receive.wait_layer(1)
    assert pair.has_arrived()


@needs_gpu
@pytest.mark.parametrize("named", [False, True])
def test_a_send_comes_after_its_stream(named):
    pair, stream = Pair("cuda"), torch.cuda.Stream()
    receive = pair.receive()
    pair.source.rows.add_(0)  # A kernel's first launch would wait for the sleep.
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)
        pair.source.rows.add_(1)
    with torch.cuda.stream(None if named else stream):
        pair.send(after=stream if named else None)
    assert not stream.query()
    receive.wait(PATIENCE)
    torch.cuda.synchronize()
    assert pair.has_arrived()


@needs_gpu
def test_a_receive_comes_after_the_current_stream():
    pair, stream = Pair("cuda"), torch.cuda.Stream()
    pair.send()
    pair.destination.rows.copy_(pair.expected)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        torch.cuda._sleep(1_000_000_000)
        pair.destination.rows.copy_(pair.expected)  # It would wipe out an earlier arrival.
        receive = pair.receive()
    assert not stream.query()
    receive.wait(PATIENCE)
    torch.cuda.synchronize()
    assert pair.has_arrived()


@needs_gpu
def test_nccl_is_the_one_that_pytorch_has_loaded():
    def loaded():
        return {word for word in Path("/proc/self/maps").read_text().split() if "libnccl" in word}

    (pytorchs,) = loaded()
    Agent(path=kvhaul.Path.NCCL).close()
    assert loaded() == {pytorchs}


@needs_gpu
def test_a_graph_publishes_each_pass():
    pair, graph = Pair("cuda"), torch.cuda.CUDAGraph()
    publisher = pair.prefill.new_publisher(pair.source.pool)
    with torch.cuda.graph(graph):
        pair.source.rows.add_(1)
        publisher.publish(1)
    for key in ("first", "second"):
        receive = pair.receive(key)
        publisher.begin([(pair.send(key, Selection(tokens=7), streamed=True), SENT)])
        graph.replay()
        receive.wait(PATIENCE)
        assert pair.has_arrived()


def test_failures_are_exceptions_with_a_remedy():
    pair = Pair()
    pair.prefill.reject("key", "too long")
    receive = pair.receive()
    with refused("too long", Code.ABORTED) as caught:
        receive.wait(PATIENCE)
    assert caught.value.remedy is kvhaul.Remedy.RECOMPUTE
    assert str(pickle.loads(pickle.dumps(receive.error))) == str(caught.value)

    with refused("", Code.DEADLINE_EXCEEDED):
        pair.receive("late", timeout=0.01).wait(PATIENCE)
    with pytest.raises(ValueError, match="out of range"):
        pair.send(selection=Selection(tokens=1, pages=[6]))
    with refused("NaN"):
        pair.send(timeout=float("nan"))

    pair.decode.release(pair.peer, "unwanted")
    pair.send("unwanted", timeout=float("inf")).wait(PATIENCE)
    assert pair.destination.rows.equal(pair.expected)


@pytest.mark.parametrize(
    ("selection", "phrase"),
    [
        ([5, 1], "Selection"),
        (Selection(tokens="7"), "'7' is not a valid value for tokens"),
        (Selection(tokens=7, pages=[5, 2**32 + 1]), "4294967297 is not a valid value for pages"),
        (Selection(tokens=7, pages=torch.tensor([5.5, 1])), "5.5 is not a valid value for pages"),
        (Selection(tokens=7, pages={5, 1}), "pages"),
        (Selection(tokens=7, group_pages={"full": 5}), "group_pages"),
    ],
)
def test_a_value_of_the_wrong_type_is_named(selection, phrase):
    with pytest.raises(TypeError, match=phrase):
        Pair().send(selection=selection)


def test_a_wait_that_times_out_leaves_the_transfer_running():
    pair = Pair()
    receive = pair.receive()
    with pytest.raises(TimeoutError):
        receive.wait(0.03)
    pair.send()
    receive.wait(PATIENCE)
    assert pair.has_arrived()


@pytest.mark.parametrize("wait", ["transfer", "layer", "peer"])
def test_a_wait_lets_other_threads_run_and_ends_with_ctrl_c(wait):
    pair = Pair()
    receive = pair.receive(timeout=PATIENCE)
    incomplete = Agent(instance="one of two", ranks=2)
    waits = {
        "transfer": receive.wait,
        "layer": lambda: receive.wait_layer(0),
        "peer": pair.decode.connect(incomplete.address, timeout=PATIENCE).wait,
    }
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        waits[wait]()
    signal.signal(signal.SIGINT, previous)
    assert not receive.done
    receive.cancel()
    with refused("", Code.CANCELLED):
        receive.wait(PATIENCE)


def test_a_pool_is_closed_and_registered_again_while_peers_stay():
    pair = Pair()
    send = pair.send("dropped")
    pair.source.pool.close()
    assert send.error.code is Code.CANCELLED
    pair.source = Cache(pair.prefill)
    pair.send()
    pair.receive().wait(PATIENCE)
    assert pair.has_arrived()
    info = pair.peer.describe()
    assert (info.instance, info.ranks) == ("prefill", 1)
    assert info.pools["kv"].groups[0].fields == pair.source.layout.groups[0].fields

    waiting = pair.receive("never")
    pair.decode.close()
    assert waiting.error.code is Code.CANCELLED
    with refused("the Agent is closed"):
        pair.decode.drain()


def test_a_store_hears_of_offers_and_questions():
    prefill, store = Agent(), Agent(store=True)
    source, shelf = Cache(prefill), Cache(store)
    peer = prefill.connect(store.address)

    turned_down = prefill.park(peer, "first", source.pool, SENT)
    (offer,) = eventually(store.drain_events)
    store.answer(offer, error=kvhaul.Error(Code.RESOURCE_EXHAUSTED, "full"))
    with refused("full", Code.RESOURCE_EXHAUSTED):
        turned_down.wait(PATIENCE)

    park = prefill.park(peer, "second", source.pool, SENT, timeout=40)
    (offer,) = eventually(store.drain_events)
    assert (offer.kind, offer.key, offer.tokens, offer.timeout) == (
        EventKind.OFFER,
        "second",
        7,
        40,
    )
    store.receive(store.connect(offer.leader), offer.key, shelf.pool, SENT).wait(PATIENCE)
    store.answer(offer)
    park.wait(PATIENCE)
    assert shelf.rows[:, :, 20:].equal(source.rows[:, :, 20:])

    def answer():
        (event,) = eventually(store.drain_events)
        store.answer(event, event.question.upper())

    threading.Thread(target=answer).start()
    assert peer.ask("anyone?", PATIENCE) == "ANYONE?"


def test_a_process_exits_cleanly_in_mid_transfer():
    program = """
import threading, kvhaul
agent, other = kvhaul.Agent(), kvhaul.Agent()
layout = kvhaul.Layout.for_model(kvhaul.Model.load("demo-gqa"))
pool, theirs = (each.allocate(layout, kvhaul.Memory.HOST) for each in (agent, other))
peer = agent.connect(other.address)
peer.wait()
receive = agent.receive(peer, "key", pool, kvhaul.Selection(tokens=1, pages=[0]))
threading.Thread(target=receive.wait, daemon=True).start()
threading.Thread(target=receive.wait_layer, args=(0,), daemon=True).start()
class Slow:
    def __del__(self, sleep=__import__("time").sleep):
        sleep(0.2)
slow = Slow()
__import__("sys").modules["slow"] = slow
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=PATIENCE)
    assert (result.returncode, result.stderr) == (0, b"")


def test_layouts_are_plain_values(monkeypatch):
    model = kvhaul.Model.load("demo-hybrid")
    assert pickle.loads(pickle.dumps(model)) == model != MODEL
    whole = Layout.for_model(model, groups={"full": kvhaul.GroupOptions(page_size=64)})
    assert whole.groups[0].page_size == 64
    assert (whole.bytes_per_token(), whole.state_bytes()) == (16384, 21463040)
    halves = [Layout.for_model(model, pp=2, rank=rank) for rank in range(2)]
    routes = kvhaul.plan(halves, [whole], 100)
    assert [(route.source, route.destination) for route in routes] == [(0, 0), (1, 0)]
    assert sum(route.bytes for route in routes) == whole.request_bytes(100)
    whole.groups[0].tokens_per_slot = 0
    with refused("tokens_per_slot"):
        whole.bytes_per_token()
    monkeypatch.setenv("RANK", "3")
    monkeypatch.setenv("WORLD_SIZE", "4")
    assert kvhaul.rank_from_launcher() == (3, 4)
