"""Finds a peer's best way to move a workload, and measures that."""

import typing
from collections.abc import Sequence
from pathlib import Path

from pair import open_pair
from peer import Operation, PeerError, Tuning
from results import Figure
from workload import MIB, PASSES, Workload


def measure_best(tunings: Sequence[Tuning], workload: Workload, log: Path) -> Figure:
    """Tries each tuning and direction on shorter requests; the winner moves the whole workload."""
    sample = workload.at_most(runs=4096, total_bytes=64 * MIB)
    trials: list[tuple[float, Tuning, Operation]] = []
    outcomes: dict[str, float | str] = {}
    for tuning in tunings:
        try:
            with open_pair(tuning, sample, log) as pair:
                for operation in typing.get_args(Operation):
                    speed = pair.best_gb_per_s(operation, passes=2, budget_s=0.1)
                    trials.append((speed, tuning, operation))
                    outcomes[f"{operation}, {tuning.name}"] = speed
        except PeerError as error:
            outcomes[tuning.name] = str(error)
    if not trials:
        raise PeerError(outcomes[tunings[0].name])

    _, tuning, operation = max(trials, key=lambda trial: trial[0])
    with open_pair(tuning, workload, log) as pair:
        speed = pair.best_gb_per_s(operation, passes=PASSES, budget_s=1)
    return Figure(speed, f"{operation}, {tuning.name}", outcomes)
