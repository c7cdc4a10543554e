"""The manual's `kvhaul` commands, run by the installed package on a tiny model and on loopback."""

import json
import re
import shlex
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest
import torch

ROOT = Path(__file__).parents[2]
MANUAL = "\n".join(page.read_text() for page in sorted(ROOT.glob("docs/*.md"))).replace("\\\n", "")
COMMANDS = re.findall(r"^    (?:kvhaul|\./bazelw run //:kvhaul --) (.*)", MANUAL, re.MULTILINE)
CONFIG = {"num_hidden_layers": 2, "num_attention_heads": 8, "hidden_size": 128}
HERE = {
    r"\S*llama-3.1-8b\S*": "config.json",
    r"10\.0\.0\.\d+:\d+": "127.0.0.1:0",
    "200GiB": "2MiB",
    "/etc/kvhaul/token": "token",
    " FLAGS": "",
}


@pytest.fixture
def start(tmp_path):
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "token").write_text("secret")
    started = []

    def start(command):
        for pattern, replacement in HERE.items():
            command = re.sub(pattern, replacement, command)
        arguments = [Path(sys.executable).with_name("kvhaul"), *shlex.split(command, comments=True)]
        started.append(subprocess.Popen(arguments, cwd=tmp_path, stdout=subprocess.PIPE, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.wait()


def output_of(process):
    output, _ = process.communicate(timeout=300)
    assert process.returncode == 0
    return output


@pytest.mark.parametrize("command", [command for command in COMMANDS if "--role" not in command])
def test_a_command_succeeds(start, command):
    if "--alongside" in command and not torch.cuda.is_available():
        pytest.skip("no GPU")
    process = start(command)
    if command.startswith("agent"):
        assert process.stdout.readline().startswith("ready listen=")
        process.terminate()
        output_of(process)
    else:
        assert output_of(process)


def test_the_two_roles_meet(start):
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    prefill, decode = (start(c.replace("node3:7700", address)) for c in COMMANDS if "--role" in c)
    assert "with 0 wrong or stray bytes" in output_of(decode)
    output_of(prefill)


def test_plan_prints_what_the_manual_shows(start):
    command, shown = re.search(
        r"^    \$ kvhaul (.*)\n((?:    .*\n|\n)+)", MANUAL, re.MULTILINE
    ).groups()
    assert output_of(start(command)).strip() == textwrap.dedent(shown).strip()
