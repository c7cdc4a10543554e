"""The manual's commands, run by the installed package on a tiny model and on loopback."""

import json
import os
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
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MANUAL = "\n".join(page.read_text() for page in PAGES).replace("\\\n", "")
FENCED = re.compile(r"^```(\w*)\n(.*?)^```", re.DOTALL | re.MULTILINE)
SCRIPTS = [body for language, body in FENCED.findall(MANUAL) if language == "sh"] + [
    textwrap.dedent(block)
    for block in re.findall(r"(?<=\n\n)(?:    .*\n|\n(?=    ))+", FENCED.sub("", MANUAL))
]
COMMAND = re.compile(r"^(?:kvhaul|\./bazelw run //:kvhaul --) (.*)", re.MULTILINE)
COMMANDS = COMMAND.findall("".join(SCRIPTS))
# Scripts that have a test of their own, by their first words.
PLAN, UNPACK, INSTALL, COMPILE = "$ kvhaul plan", "tar xf", "mkdir -p /opt", "c++ "
CHECKSUMS = "./bazelw run //tools/checksums"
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


def script(start):
    (found,) = (script for script in SCRIPTS if script.startswith(start))
    return found


def shell(text, folder, **environment):
    subprocess.run(["bash", "-ec", text], cwd=folder, env=os.environ | environment, check=True)


@pytest.fixture
def bundle(tmp_path):
    shell(script("./bazelw build //:bundle"), ROOT)
    (tmp_path / "kvhaul-bundle.tar.gz").symlink_to(
        ROOT / "bazel-bin/tools/bundle/kvhaul-bundle.tar.gz"
    )


def test_the_bundle_runs(bundle, tmp_path):
    shell(script(UNPACK), tmp_path, TESTS="planner")


def test_the_checksum_benchmark_runs(capfd):
    shell(script(CHECKSUMS), ROOT)
    assert "With checksums, requests take" in capfd.readouterr().out


def test_the_unit_starts_what_the_manual_installs(bundle, start, tmp_path):
    def here(text):
        text = re.sub(r"/(opt|etc)/", rf"{tmp_path}/\1/", text.replace("64GiB", "2MiB"))
        return re.sub(r"10\.0\.0\.5:\d+", "127.0.0.1:0", text)

    (tmp_path / "examples").symlink_to(ROOT / "examples")
    (tmp_path / "etc/systemd/system").mkdir(parents=True)
    shell(here(script(INSTALL)), tmp_path)
    unit = (tmp_path / "etc/systemd/system/kvhaul-agent.service").read_text().replace("\\\n", "")
    command = here(
        re.search(r"^ExecStart=(.*)", unit, re.MULTILINE)[1].replace("%d", "/etc/kvhaul")
    )
    with subprocess.Popen(shlex.split(command), stdout=subprocess.PIPE, text=True) as agent:
        ready = agent.stdout.readline()
        agent.terminate()
    assert ready.startswith("ready listen=") and agent.returncode == 0


def test_no_block_of_the_manual_goes_untested():
    tested = {"sh", "text", "cpp", "python", "cmake", "starlark"}
    assert {language for language, _ in FENCED.findall(MANUAL)} <= tested
    ci = (ROOT / ".ci/run").read_text() + (ROOT / "tests/package/run").read_text()
    ci = ci.replace("--keep_going ", "")
    ci = "".join(ci.replace("$sanitizer", sanitizer) for sanitizer in ("asan", "tsan"))
    for text in SCRIPTS:
        if text.startswith((PLAN, UNPACK, INSTALL, COMPILE, CHECKSUMS, "./bazelw build //:bundle")):
            continue
        for line in text.splitlines():
            assert COMMAND.match(line) or line.split("#")[0].strip() in ci, line
