"""Runs every strategy on the same seeds, and says how sure the differences are."""

import math
import statistics
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass
from functools import partial

from cluster_adapters.kube.objects import Obj
from dispatcher.simulator.run import Figures, StarvedError, run
from dispatcher.simulator.scenario import Contender, Scenario

# Student's t at 97.5%, for 1 to 9 degrees of freedom.
_T = (12.706, 4.303, 3.182, 2.776, 2.571, 2.447, 2.365, 2.306, 2.262)
_NORMAL = 1.96
MEASURES = {
    "meanWaitMinutes": "mean_wait",
    "p95WaitMinutes": "p95_wait",
    "idleNodeMinutes": "idle_node_minutes",
    "requests": "requests",
    "cost": "cost",
}


@dataclass(frozen=True)
class Estimate:
    mean: float
    margin: float | None
    """Half of the 95% confidence interval. One seed gives none."""

    @classmethod
    def of(cls, values: Sequence[float]) -> "Estimate":
        if (count := len(values)) == 1:
            return cls(values[0], None)
        error = statistics.stdev(values) / math.sqrt(count)
        return cls(statistics.fmean(values), _student(count - 1) * error)

    def to_json(self) -> Obj:
        return {"mean": self.mean, "margin": self.margin}


@dataclass(frozen=True)
class Row:
    label: str
    contender: Contender
    measures: dict[str, Estimate]
    extra_wait: Estimate
    """Beyond the first row's, seed by seed."""

    def to_json(self) -> Obj:
        measures = {name: estimate.to_json() for name, estimate in self.measures.items()}
        extra = {"extraWaitMinutes": self.extra_wait.to_json()}
        return {"name": self.label, "dispatch": self.contender.to_json(), **measures, **extra}


def compare(
    scenario: Scenario, seeds: range, processes: int, progress: Callable[[int, int], None]
) -> list[Row]:
    """The scenario's strategies, then the cluster that would have done best alone."""
    singles = [Contender(clusters=[cluster.name]) for cluster in scenario.clusters]
    tasks = [(contender, False) for contender in scenario.strategies] + [(s, True) for s in singles]
    runs = [(contender, seed, may_starve) for contender, may_starve in tasks for seed in seeds]
    done = []
    for figures in _each_run(scenario, runs, processes):
        done.append(figures)
        progress(len(done), len(runs))
    results = [
        [figures for figures in done[start : start + len(seeds)] if figures]
        for start in range(0, len(done), len(seeds))
    ]
    rows = [
        _row(contender.label, contender, own, results[0])
        for contender, own in zip(scenario.strategies, results, strict=False)
    ]
    alone = [
        _row(f"Best single cluster: {cluster.name}", single, own, results[0])
        for cluster, single, own in zip(
            scenario.clusters, singles, results[len(rows) :], strict=True
        )
        if len(own) == len(seeds)
    ]
    return rows + sorted(alone, key=lambda row: row.extra_wait.mean)[:1]


def _each_run(
    scenario: Scenario, runs: Sequence[tuple[Contender, int, bool]], processes: int
) -> Iterator[Figures | None]:
    if processes == 1:
        yield from map(partial(_attempt, scenario), runs)
        return
    pool = ProcessPoolExecutor(min(processes, len(runs)))
    try:
        yield from pool.map(partial(_attempt, scenario), runs)
    finally:
        pool.shutdown(cancel_futures=True)


def _attempt(scenario: Scenario, task: tuple[Contender, int, bool]) -> Figures | None:
    contender, seed, may_starve = task
    try:
        return run(scenario, contender, seed)
    except StarvedError:
        if may_starve:
            return None
        raise


def _row(label: str, contender: Contender, own: list[Figures], first: list[Figures]) -> Row:
    measures = {
        name: Estimate.of([getattr(figures, field) for figures in own])
        for name, field in MEASURES.items()
        if getattr(own[0], field) is not None
    }
    extra = [mine.mean_wait - theirs.mean_wait for mine, theirs in zip(own, first, strict=True)]
    return Row(label, contender, measures, Estimate.of(extra))


def _student(freedom: int) -> float:
    if freedom <= len(_T):
        return _T[freedom - 1]
    # The Cornish-Fisher expansion, which from here on is right to three digits.
    z = _NORMAL
    return z + (z**3 + z) / (4 * freedom) + (5 * z**5 + 16 * z**3 + 3 * z) / (96 * freedom**2)
