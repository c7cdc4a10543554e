"""The node agent and its clients, as an operator uses them. Files go through the real library."""

import base64
import ctypes
import json
import os
import random
import signal
import subprocess
import tempfile
import time
import unittest
import urllib.error
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import safetensors

KVHAUL = os.path.realpath(os.environ["KVHAUL_BIN"])
# Hooking mmap takes UCX 0.4 s of each start, and these tests start hundreds of processes.
os.environ["UCX_MEM_EVENTS"] = "no"
FOLDER = Path(tempfile.mkdtemp(dir=os.environ.get("TEST_TMPDIR")))
LOOPBACK_ONLY = urllib.request.build_opener(urllib.request.ProxyHandler({}))

# Layer 0 has full attention, layer 1 a window of 8, and layer 2 Gated DeltaNet state.
CONFIG = {
    "model_type": "tiny",
    "num_hidden_layers": 3,
    "layer_types": ["full_attention", "sliding_attention", "linear_attention"],
    "sliding_window": 8,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 2,
    "linear_key_head_dim": 4,
    "linear_value_head_dim": 6,
    "linear_conv_kernel_dim": 4,
}
MODEL = FOLDER / "config.json"
MODEL.write_text(json.dumps(CONFIG))


def tensor(seed, dtype, *shape):
    size = 4 if dtype == "F32" else 2
    for length in shape:
        size *= length
    return {"dtype": dtype, "shape": list(shape), "data": random.Random(seed).randbytes(size)}


def request(tokens, seed=0):
    shapes = {
        "0.key": (tokens, 2, 16),
        "0.value": (tokens, 2, 16),
        "1.key": (min(tokens, 8), 2, 16),
        "1.value": (min(tokens, 8), 2, 16),
        "2.conv_q": (8, 3),
        "2.conv_k": (8, 3),
        "2.conv_v": (12, 3),
        "2.ssm": (2, 4, 6),
    }
    return {
        f"layers.{name}": tensor(f"{seed}{name}", "F32" if "ssm" in name else "BF16", *shape)
        for name, shape in shapes.items()
    }


def new_path():
    return Path(tempfile.mkdtemp(dir=FOLDER)) / "request.safetensors"


def save(tensors, metadata=None):
    path = new_path()
    buffers = {
        name: (ctypes.c_char * len(t["data"])).from_buffer_copy(t["data"])
        for name, t in tensors.items()
    }
    specs = {
        name: safetensors.TensorSpec(
            dtype={"BF16": "bfloat16", "F16": "float16", "F32": "float32"}[t["dtype"]],
            shape=t["shape"],
            data_ptr=ctypes.addressof(buffers[name]),
            data_len=len(t["data"]),
        )
        for name, t in tensors.items()
    }
    safetensors.serialize_file(specs, path, metadata=metadata)
    return path


def load(path):
    return {
        name: {**t, "data": bytes(t["data"])}
        for name, t in safetensors.deserialize(path.read_bytes())
    }


def metadata_of(path):
    data = path.read_bytes()
    return json.loads(data[8 : 8 + int.from_bytes(data[:8], "little")])["__metadata__"]


def kvhaul(*arguments):
    return subprocess.run(
        [KVHAUL, *arguments],
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        timeout=120,
        check=False,
    )


def eventually(condition):
    deadline = time.monotonic() + 60
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.02)
    return True


class Agent:
    def __init__(self, test, *flags, capacity="1MiB"):
        flags = (
            flags if "--flagfile" in flags else ("--model", MODEL, "--capacity", capacity, *flags)
        )
        self.process = subprocess.Popen(
            [KVHAUL, "agent", "--http", "127.0.0.1:0", *flags], stdout=subprocess.PIPE, text=True
        )
        test.addCleanup(self.kill)
        self.addresses = None

    def kill(self):
        self.process.kill()
        self.process.communicate()

    def address(self, kind="listen"):
        if self.addresses is None:
            ready, *addresses = self.process.stdout.readline().split()
            assert ready == "ready"
            self.addresses = dict(address.split("=") for address in addresses)
        return self.addresses[kind]

    def run(self, command, *arguments):
        return kvhaul(command, "--agent", self.address(), *arguments)

    def do(self, command, *arguments):
        result = self.run(command, "--json", *arguments)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    def keys(self, *flags):
        return [entry["key"] for entry in self.do("ls", *flags)["entries"]]

    def get(self, key, *flags):
        path = new_path()
        self.do("get", "--key", key, path, *flags)
        return path

    def page(self, path):
        with LOOPBACK_ONLY.open(f"http://{self.address('http')}{path}", timeout=60) as response:
            return response.read().decode()

    def status(self):
        return json.loads(self.page("/status"))

    def metrics(self):
        lines = [
            line.rsplit(" ", 1) for line in self.page("/metrics").splitlines() if line[0] != "#"
        ]
        return {name: float(value) for name, value in lines}


class CommandsTest(unittest.TestCase):
    def assert_fails(self, result, exit_status, *phrases):
        self.assertEqual(result.returncode, exit_status, result.stderr)
        for phrase in phrases:
            self.assertIn(phrase, result.stderr)

    def test_tensors_are_identical_after_put_send_and_get(self):
        a, b = Agent(self), Agent(self)
        for tokens in (0, 1, 5, 100):
            key, tensors = f"request {tokens}", request(tokens)
            size = sum(len(t["data"]) for t in tensors.values())
            self.assertEqual(a.do("put", "--key", key, save(tensors))["bytes"], size)
            a.do("send", "--key", key, "--to", b.address())
            self.assertEqual(load(b.get(key)), tensors)
        self.assertEqual(load(a.get(key)), tensors)
        self.assertEqual(a.keys(), b.keys())
        a.do("rm", "--key", key)
        self.assertEqual(len(a.keys()), 3)
        self.assert_fails(a.run("get", "--key", key, new_path()), 1, f'no key "{key}"')
        self.assert_fails(a.run("rm", "--key", key), 1, "no key")
        self.assert_fails(b.run("put", "--key", key, save(request(3))), 1, "already has")
        self.assertEqual(load(b.get(key)), tensors)

    def test_a_prefix_an_attachment_and_rows_before_the_window(self):
        agent = Agent(self)
        tensors = request(20)
        whole = tensor(1, "BF16", 20, 2, 16)
        metadata = {"prefix": "30", "attachment": base64.b64encode(b"\xff\0first").decode()}
        agent.do("put", "--key", "k", save({**tensors, "layers.1.key": whole}, metadata))
        tensors["layers.1.key"]["data"] = whole["data"][12 * 64 :]
        path = agent.get("k")
        self.assertEqual(load(path), tensors)
        self.assertEqual(metadata_of(path), {**metadata, "tokens": "50"})

    def test_a_file_that_does_not_fit_is_refused_naming_the_tensor(self):
        agent = Agent(self)
        good = request(10)
        without_ssm = {name: t for name, t in good.items() if "ssm" not in name}
        cut, text = save(good), new_path()
        cut.write_bytes(cut.read_bytes()[:-1])
        text.write_text("not a tensor in sight")
        for path, *phrases in [
            (save(without_ssm), '"layers.2.ssm"', "the file does not"),
            (
                save({**good, "layers.3.key": good["layers.0.key"]}),
                '"layers.3.key"',
                "the model does not",
            ),
            (
                save({**good, "layers.0.value": tensor(0, "F16", 10, 2, 16)}),
                '"layers.0.value"',
                "F16",
                "BF16",
            ),
            (
                save({**good, "layers.0.value": tensor(0, "BF16", 10, 4, 8)}),
                '"layers.0.value"',
                "[10, 2, 16]",
            ),
            (save(good, {"tokens": "11"}), '"layers.0.key"', "11 tokens"),
            (save(good, {"tokens": "-1"}), "tokens", '"-1"'),
            (cut, 'tensor "layers.', "cut short"),
            (text, "not a safetensors file"),
            (new_path(), "No such file"),
        ]:
            self.assert_fails(agent.run("put", "--key", "k", path), 2, *phrases)
        self.assertEqual(agent.keys(), [])

    def test_a_failed_get_leaves_the_file_alone(self):
        agent = Agent(self)
        path = save(request(2))
        self.assert_fails(agent.run("get", "--key", "k", path), 1, "no key")
        self.assertEqual(load(path), request(2))
        agent.do("put", "--key", "k", save(request(3)))
        self.assert_fails(agent.run("get", "--key", "k", path / "below"), 2, "cannot write")
        agent.do("get", "--key", "k", path)
        self.assertEqual(load(path), request(3))
        self.assertEqual(list(path.parent.iterdir()), [path])

    def test_a_full_agent_refuses_and_keeps_what_it_has(self):
        agent = Agent(self, "--max-requests", "2", capacity="64KiB")
        agent.do("put", "--key", "first", save(request(300)))
        second = save(request(300, seed=1))
        refusal = agent.run("put", "--json", "--key", "second", second)
        self.assert_fails(refusal, 1, "is full")
        self.assertTrue(json.loads(refusal.stdout)["retry"])
        self.assert_fails(
            agent.run("put", "--key", "huge", save(request(600))), 2, "even if it were empty"
        )
        self.assertEqual(load(agent.get("first")), request(300))
        self.assertEqual(agent.metrics()['kvhaul_store_refusals_total{cause="full"}'], 1)
        self.assertLessEqual(agent.status()["capacity_bytes"], 64 << 10)
        agent.do("rm", "--key", "first")
        agent.do("put", "--key", "second", second)

    def test_entries_expire(self):
        agent = Agent(self, "--ttl", "100ms")
        agent.do("put", "--key", "k", save(request(40)))
        self.assertTrue(eventually(lambda: agent.status()["removals"]["expired"] == 1))
        self.assertEqual(agent.keys(), [])
        for pages in agent.status()["pages"].values():
            self.assertEqual(pages["free"], pages["all"])

    def test_without_the_token_nothing_is_listed_read_written_or_removed(self):
        right, wrong = FOLDER / "right", FOLDER / "wrong"
        right.write_text("open sesame\r\n")
        wrong.write_text("open barley\n")
        agent, stranger = Agent(self, "--token-file", right), Agent(self)
        agent.do("put", "--key", "secret", save(request(4)), "--token-file", right)
        stolen, other = new_path(), save(request(5))
        for flags in ([], ["--token-file", wrong]):
            for command in (
                ["ls"],
                ["get", "--key", "secret", stolen],
                ["put", "--key", "other", other],
                ["rm", "--key", "secret"],
                ["send", "--key", "secret", "--to", stranger.address()],
            ):
                result = agent.run(*command, *flags)
                self.assert_fails(result, 2, "token")
                self.assertEqual(result.stdout, "")
        self.assertFalse(stolen.exists())
        self.assertEqual(stranger.keys(), [])
        self.assertEqual(agent.keys("--token-file", right), ["secret"])

    def test_keys_stay_text_and_out_of_the_pages(self):
        agent = Agent(self)
        key = '-secret"}\n\x1b[31m\\ é $(x)'
        path = save(request(4))
        agent.do("put", f"--key={key}", path)
        agent.do("put", b"--key=secret\xff", path)
        self.assertEqual(agent.keys(), [key, "secret\ufffd"])
        listing = agent.run("ls").stdout
        self.assertEqual(len(listing.splitlines()), 3)
        self.assertNotIn("\x1b", listing)
        self.assertEqual(load(agent.get(b"secret\xff")), request(4))
        self.assertEqual(agent.page("/healthz"), "ok\n")
        self.assertNotIn("secret", agent.page("/status") + agent.page("/metrics"))
        with self.assertRaisesRegex(urllib.error.HTTPError, "404"):
            agent.page("/secret")

        size = sum(len(t["data"]) for t in request(4).values())
        metrics = agent.metrics()
        self.assertEqual(metrics['kvhaul_bytes_total{direction="receive"}'], 2 * size)
        self.assertEqual(
            metrics['kvhaul_transfer_seconds_bucket{direction="receive",le="+Inf"}'], 2
        )
        self.assertEqual(metrics['kvhaul_store_entries{state="stored"}'], 2)
        self.assertEqual(metrics['kvhaul_store_pages{group="full",state="used"}'], 2)

    def test_a_flag_file_as_people_save_it(self):
        flags = FOLDER / "agent.flags"
        lines = ["# The node.", f"--model={MODEL}", "", "  --capacity 2MiB ", "--max-requests=3"]
        flags.write_bytes("\r\n".join(lines).encode("utf-8-sig"))
        self.assertEqual(Agent(self, "--flagfile", flags).status()["pages"]["state"]["all"], 3)
        overridden = Agent(self, "--max-requests", "5", "--flagfile", flags)
        self.assertEqual(overridden.status()["pages"]["state"]["all"], 5)
        for text, phrase in [
            (b"--ttl=1s\n--capacity=lots", 'line 2: --capacity: "lots"'),
            (b"capacity=1GiB", '"capacity" is not a flag'),
            (b"--ttl=1s\n--ttl=2s", "twice"),
            ("--ttl=1s".encode("utf-16"), "not UTF-8"),
        ]:
            flags.write_bytes(text)
            self.assert_fails(kvhaul("agent", "--flagfile", flags), 2, phrase)

    def test_bad_flags_name_their_cause(self):
        agent = Agent(self)
        start = ["agent", "--model", MODEL, "--capacity"]
        for arguments, phrase in [
            (["agent", "--capacity", "1GiB"], "--model is required"),
            ([*start, "1KiB"], "too small"),
            ([*start, "4G"], '"4G" is not a size'),
            ([*start, "1MiB", "--listen", agent.address()], agent.address()),
            ([*start, "1MiB", "--http", agent.address("http")], "in use"),
            (["ls"], "--agent is required"),
            (["put", "--agent", agent.address(), "--key", "k"], "FILE is required"),
        ]:
            self.assert_fails(kvhaul(*arguments), 2, phrase)

    def test_64_agents_exchange_requests(self):
        agents = [Agent(self) for _ in range(64)]
        for agent in agents:
            agent.address()
        paths = [save(request(30 + i, seed=i)) for i in range(len(agents))]

        def exchange(i):
            source, destination = agents[i], agents[(5 * i + 1) % len(agents)]
            source.do("put", "--key", f"from {i}", paths[i])
            source.do("send", "--key", f"from {i}", "--to", destination.address())
            return load(destination.get(f"from {i}")) == request(30 + i, seed=i)

        with ThreadPoolExecutor(4) as pool:
            self.assertTrue(all(pool.map(exchange, range(len(agents)))))
        for agent in agents:
            failures = [
                name for name in agent.metrics() if "result=" in name and 'result="ok"' not in name
            ]
            self.assertEqual(failures, [])
            memory = Path(f"/proc/{agent.process.pid}/status").read_text()
            self.assertLess(int(memory.split("VmRSS:")[1].split()[0]), 100 << 10)
            agent.process.send_signal(signal.SIGTERM)
        self.assertEqual([agent.process.wait(60) for agent in agents], [0] * len(agents))


if __name__ == "__main__":
    unittest.main()
