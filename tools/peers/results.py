"""The figures of a comparison, and their table."""

import dataclasses
from collections.abc import Mapping, Sequence

from workload import Medium, Workload, size_text


@dataclasses.dataclass(frozen=True)
class Figure:
    gb_per_s: float
    how: str
    trials: Mapping[str, float | str] = dataclasses.field(default_factory=dict)  # GB/s, or why not.


@dataclasses.dataclass
class Row:
    medium: Medium
    workload: Workload
    kvhaul: Figure
    ceiling: Figure
    peers: dict[str, Figure] = dataclasses.field(default_factory=dict)
    absent: dict[str, str] = dataclasses.field(default_factory=dict)  # Why a peer has no figure.

    @property
    def ratio(self) -> float | None:
        """kvhaul over the faster peer."""
        speeds = [figure.gb_per_s for figure in self.peers.values()]
        return self.kvhaul.gb_per_s / max(speeds) if speeds else None


def peer_names(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(name for row in rows for name in row.peers))


def table(rows: Sequence[Row]) -> str:
    """A Markdown table of one medium's rows, and why any peer is missing from it."""
    names = peer_names(rows)
    cells = [["Run", "Moved", "kvhaul", *names, "Ceiling", "kvhaul / faster peer"]]
    for row in rows:
        figures = [row.kvhaul, *map(row.peers.get, names), row.ceiling]
        cells.append(
            [
                size_text(row.workload.run_bytes),
                size_text(row.workload.total_bytes),
                *(_number(figure.gb_per_s) if figure else "-" for figure in figures),
                _number(row.ratio) if row.ratio else "-",
            ]
        )
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, [":".rjust(width, "-") for width in widths])
    lines = ["| " + " | ".join(map(str.rjust, line, widths)) + " |" for line in cells]
    notes = dict.fromkeys(f"{name}: {why}" for row in rows for name, why in row.absent.items())
    return "\n\n".join([f"GB/s, {rows[0].medium}", "\n".join(lines), *notes])


def _number(value: float) -> str:
    return f"{value:#.3g}" if value < 99.95 else f"{value:.0f}"
