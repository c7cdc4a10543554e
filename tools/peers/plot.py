"""Draws throughput against run length, with a panel for each medium."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import matplotlib
from matplotlib import figure, ticker
from matplotlib.axes import Axes

from results import Row, peer_names
from workload import Medium, size_text

_LINES: dict[str, dict[str, Any]] = {
    "kvhaul": {"color": "#0b5cad", "marker": "o", "linewidth": 2.5, "zorder": 3},
    "NIXL": {"color": "#2a9d6f", "marker": "s"},
    "Mooncake": {"color": "#e07b1a", "marker": "^"},
    "UCX put": {"color": "#a05aa8", "marker": "D"},
    "ceiling": {"color": "#666666", "linestyle": "--", "linewidth": 1.2},
}


def draw(panels: Mapping[Medium, Sequence[Row]], caption: str, path: Path) -> None:
    with matplotlib.rc_context(
        {
            "axes.spines.right": False,
            "axes.spines.top": False,
            "lines.markersize": 5,
            "svg.hashsalt": "kvhaul",  # The same figures give the same file.
        }
    ):
        canvas = figure.Figure(figsize=(10, 4.2), layout="constrained")
        (all_axes,) = canvas.subplots(ncols=len(panels), sharey=True, squeeze=False)
        for axes, (medium, rows) in zip(all_axes, panels.items(), strict=True):
            _draw_panel(axes, medium, rows)
        all_axes[0].set_ylabel("GB/s")
        canvas.supxlabel(caption, fontsize="small", color="#666666")
        canvas.savefig(path, metadata={"Date": None})


def _draw_panel(axes: Axes, medium: Medium, rows: Sequence[Row]) -> None:
    by_name = [{"kvhaul": row.kvhaul, "ceiling": row.ceiling} | row.peers for row in rows]
    runs = [row.workload.run_bytes for row in rows]
    for name in ("ceiling", "kvhaul", *peer_names(rows)):
        speeds = [row[name].gb_per_s if name in row else float("nan") for row in by_name]
        axes.plot(runs, speeds, label=name, **_LINES[name])
    axes.set_title(f"Host to host, {medium}")
    axes.set_xscale("log", base=2)
    axes.set_xticks(runs, [size_text(run) for run in runs])
    axes.set_xlabel("Run length")
    axes.set_yscale("log")
    axes.yaxis.set_major_formatter(ticker.StrMethodFormatter("{x:g}"))
    axes.tick_params(labelleft=True)
    axes.grid(color="#e6e6e6")
    axes.legend(loc="lower right", frameon=False)
