"""Has `kvhaul bench` move a workload, as a model whose pages have the wanted run length."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from results import Figure
from workload import LAYERS, PASSES, REQUESTS, Medium, Workload

_HEAD_DIM = 128
_HEAD_BYTES = 2 * _HEAD_DIM  # bfloat16
_MAX_HEADS = 8


class KvhaulError(Exception):
    """The command failed, or did not move what the peers move."""


def measure(kvhaul: Path, medium: Medium, workload: Workload) -> tuple[Figure, Figure]:
    """Returns kvhaul's figure and the ceiling."""
    heads = min(workload.run_bytes // _HEAD_BYTES, _MAX_HEADS)
    page = workload.run_bytes // (heads * _HEAD_BYTES)
    config = {
        "model_type": "peers",
        "dtype": "bfloat16",
        "num_hidden_layers": LAYERS,
        "num_attention_heads": heads,
        "num_key_value_heads": heads,
        "head_dim": _HEAD_DIM,
    }
    side = f"page={page},format=layer-first,memory=host"
    tcp = medium == Medium.TCP
    with tempfile.TemporaryDirectory() as model:
        Path(model, "config.json").write_text(json.dumps(config))
        request = [f"--model={model}", f"--prefill={side}", f"--decode={side}"]
        request.append(f"--tokens={page * workload.pages_per_request}")

        (route,) = _run(kvhaul, ["plan", *request], {})["routes"]
        _expect("runs", route["runs"] * REQUESTS, workload.runs)
        _expect("run length", route["bytes"] / route["runs"], workload.run_bytes)

        bench = ["bench", *request, f"--requests={REQUESTS}", f"--concurrency={REQUESTS}"]
        bench.append("--path=staged" if tcp else "--path=auto")
        passes = [_run(kvhaul, bench, {"UCX_TLS": "tcp"} if tcp else {}) for _ in range(PASSES)]

    for result in passes:
        _expect("bytes", result["bytes"], workload.total_bytes)
        _expect("wire", result["wire"], "tcp" if tcp else "shm")
        if result["ceiling_gb_per_s"] is None:
            raise KvhaulError("kvhaul bench could not measure the ceiling")
    return (
        Figure(max(result["gb_per_s"] for result in passes), passes[0]["path"]),
        Figure(*max((result["ceiling_gb_per_s"], result["ceiling"]) for result in passes)),
    )


def _run(kvhaul: Path, arguments: list[str], environment: Mapping[str, str]) -> Any:
    done = subprocess.run(
        [kvhaul, *arguments, "--json"], env=os.environ | environment, capture_output=True, text=True
    )
    if done.returncode != 0:  # Which includes any wrong byte.
        raise KvhaulError(f"kvhaul {arguments[0]} ended with {done.returncode}: {done.stderr}")
    return json.loads(done.stdout)


def _expect(what: str, found: object, wanted: object) -> None:
    if found != wanted:
        raise KvhaulError(f"kvhaul's {what}: {found}, where the peers have {wanted}")
