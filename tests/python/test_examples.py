"""The Python examples, and the Python in the docs."""

import argparse
import re
import runpy
import subprocess
import sys

import pytest
from support import ROOT

PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def last_line(*arguments):
    command = [sys.executable, *arguments]
    output = subprocess.run(command, stdout=subprocess.PIPE, text=True, timeout=600, check=True)
    return output.stdout.splitlines()[-1]


def test_hello_transfer():
    assert last_line(ROOT / "examples/hello_transfer.py") == "1310720 bytes arrived"


@pytest.mark.parametrize("flags", [[], ["--hybrid"]], ids=["smollm2", "hybrid"])
def test_a_real_model_decodes_the_tokens_of_an_undivided_run(flags, device):
    line = last_line(ROOT / "examples/real_model.py", "--device", device, *flags)
    assert re.fullmatch(r"[1-9]\d+ bytes moved; 24 of 24 tokens equal the undivided run's", line)


def test_the_hybrids_tokens_depend_on_each_part_of_its_cache():
    example = runpy.run_path(str(ROOT / "examples/real_model.py"))
    model, prompt = example["load"](argparse.Namespace(hybrid=True, device="cpu"))

    def tokens_after(damage):
        cache = model(prompt, use_cache=True).past_key_values
        damage(cache.layers)
        return example["generate"](model, cache, 0, prompt.shape[1])

    whole = tokens_after(lambda layers: None)
    assert tokens_after(lambda layers: None) == whole
    assert tokens_after(lambda layers: layers[1].keys.zero_()) != whole
    assert tokens_after(lambda layers: layers[1].values.zero_()) != whole
    assert tokens_after(lambda layers: layers[0].conv_states[0].zero_()) != whole
    assert tokens_after(lambda layers: layers[0].recurrent_states[0].zero_()) != whole


@pytest.mark.parametrize(
    "page", [p for p in PAGES if "```python" in p.read_text()], ids=lambda p: p.name
)
def test_the_python_of_a_page_is_one_program(page):
    blocks = re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE)
    assert last_line("-c", "".join(blocks) + "print('end')") == "end"
