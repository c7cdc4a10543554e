"""Moves the same shuffled pages with kvhaul, NIXL and Mooncake, and compares their speed."""

import argparse
import dataclasses
import hashlib
import importlib.metadata
import json
import os
import platform
import re
import socket
import sys
from pathlib import Path

import kvhaul_bench
import put_baseline
from mooncake_peer import MOONCAKE
from nixl_peer import NIXL
from peer import PeerError
from results import Row, table
from tuner import measure_best
from workload import LAYERS, REQUESTS, WORKLOADS, Medium, Workload, size_text

_ROOT = Path(__file__).resolve().parents[2]
_LOG = _ROOT / ".tools/peers/peers.log"
_PERFTEST = _ROOT / ".tools/build/bin/ucx_perftest"
_PEERS = (NIXL, MOONCAKE)


def main() -> None:
    options = _parse_options()
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        sys.exit("Mooncake listens on every interface. Use tools/peers/compare, which has only lo.")
    # Each contender gets the settings that the results state, and no others.
    for name in [name for name in os.environ if name.startswith(("UCX_", "NIXL_", "MC_"))]:
        del os.environ[name]
    os.environ["UCX_NET_DEVICES"] = "lo"
    _LOG.write_text("")

    panels = {}
    for medium in Medium:
        panels[medium] = [_compare(options.kvhaul, medium, workload) for workload in WORKLOADS]
        print(table(panels[medium]), end="\n\n", flush=True)

    machine = _machine()
    versions = {peer.name: importlib.metadata.version(peer.package) for peer in _PEERS}
    report = {
        "machine": machine,
        "versions": versions | {"Python": platform.python_version()},
        "kvhaul_sha256": hashlib.sha256(options.kvhaul.read_bytes()).hexdigest(),
        "layers": LAYERS,
        "requests": REQUESTS,
        "rows": [
            dataclasses.asdict(row) | {"bytes": row.workload.total_bytes, "ratio": row.ratio}
            for rows in panels.values()
            for row in rows
        ],
    }
    options.json.write_text(json.dumps(report, indent=2) + "\n")

    import plot  # Only now: each of the peers' processes imports this file, and Matplotlib is slow.

    peers = ", ".join(f"{name} {version}" for name, version in versions.items())
    caption = f"Shuffled pages, two processes. {machine['cpu']}, {machine['cores']} cores. {peers}."
    plot.draw(panels, caption, options.plot)
    print(f"Wrote {options.json} and {options.plot}", file=sys.stderr)


def _parse_options() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        prog="tools/peers/compare", description=__doc__, allow_abbrev=False
    )
    for flag, default, meaning in (
        ("--kvhaul", "bazel-bin/kvhaul", "the command to measure, if not a fresh build"),
        ("--json", ".tools/peers/results.json", "where the figures go"),
        ("--plot", "docs/peers.svg", "where the plot goes: .svg or .png"),
    ):
        parser.add_argument(
            flag, type=Path, default=_ROOT / default, metavar="PATH", help=f"{meaning} ({default})"
        )
    options = parser.parse_args()
    options.kvhaul = options.kvhaul.absolute()
    if not (options.kvhaul.is_file() and os.access(options.kvhaul, os.X_OK)):
        parser.error(f"{options.kvhaul} is not a program")
    if options.plot.suffix not in (".svg", ".png"):
        parser.error(f"{options.plot} must end in .svg or .png")
    for output in (options.json, options.plot):
        if output.is_dir() or not os.access(output.parent, os.W_OK):
            parser.error(f"{output} cannot be written")
    return options


def _compare(kvhaul: Path, medium: Medium, workload: Workload) -> Row:
    print(f"{medium}, runs of {size_text(workload.run_bytes)}", file=sys.stderr)
    row = Row(medium, workload, *kvhaul_bench.measure(kvhaul, medium, workload))
    needs_baseline = False
    for peer in _PEERS:
        if medium not in peer.tunings:
            row.absent[peer.name] = f"its package has no transport for {medium}."
            continue
        try:
            row.peers[peer.name] = measure_best(peer.tunings[medium], workload, _LOG)
        except PeerError as error:
            row.absent[peer.name] = f"{error} (see {_LOG}). One UCX put per run stands in for it."
            needs_baseline = True
    if needs_baseline:
        try:
            row.peers[put_baseline.NAME] = put_baseline.measure(_PERFTEST, medium, workload)
        except PeerError as error:
            row.absent[put_baseline.NAME] = str(error)
    return row


def _machine() -> dict[str, str | int]:
    model = re.search(r"^model name\s*: (.*)", Path("/proc/cpuinfo").read_text(), re.MULTILINE)
    return {
        "cpu": model[1] if model else platform.machine(),
        "cores": len(os.sched_getaffinity(0)),
        "memory_bytes": os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE"),
        "system": platform.platform(),
    }


if __name__ == "__main__":
    try:
        main()
    except kvhaul_bench.KvhaulError as error:
        sys.exit(str(error))
