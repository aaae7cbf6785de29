"""Preemption and resizing keep every promise under faults, and would not without their guards."""

from collections import Counter
from functools import partial

import pytest

from tests.simulation import removals
from tests.simulation.run import simulate

simulate_sharing = partial(simulate, sharing=True)

SEEDS = range(40)
SPARE_SEEDS = range(40, 1500)
OUTCOMES = [
    "job preempts",
    "growth preempts",
    "preemption InClusterQueue",
    "preemption InCohortReclamation",
    "preemption InCohortFairSharing",
    "evicted: Preempted",
    "copy grew",
    "copy shrank",
    "reason GrowthWaiting",
    "reason GrowthRefused",
    "change of leader",
]


def test_every_promise_is_kept_and_every_outcome_occurs():
    verdicts = [simulate_sharing(seed) for seed in SEEDS]
    missing = set(OUTCOMES) - sum((verdict.seen for verdict in verdicts), Counter()).keys()
    for seed in SPARE_SEEDS:
        if missing:
            verdicts.append(simulate_sharing(seed))
            missing -= verdicts[-1].seen.keys()

    broken = [str(verdict) for verdict in verdicts if verdict.promise]
    assert not broken, "\n".join(broken)
    assert missing == set()


@pytest.mark.parametrize(
    ("remove", "promises"),
    [
        (removals.waiting_for_victims, {"quota holds"}),
        (removals.provisioning_of_growth, {"provision first"}),
    ],
)
def test_a_guards_removal_breaks_a_promise(remove, promises, monkeypatch):
    remove(monkeypatch)

    assert any(simulate_sharing(seed).promise in promises for seed in range(300))
