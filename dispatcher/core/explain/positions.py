"""Each pending job's position in its queues. Readers compute it, so it costs no writes."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from cluster_adapters.kube.objects import Key
from dispatcher.api.queues import GlobalQueue, GlobalQueueSpec, LocalQueue
from dispatcher.api.workload import Workload, WorkloadStatus
from dispatcher.core.scheduler.quota.requests import Rank
from dispatcher.core.scheduler.recent_usage.standings import Standing, standings
from dispatcher.core.scheduler.reservations import rank_of
from dispatcher.core.state.phases import waits_in_queue

# Any other reason is a problem that waiting will not cure.
ADMISSIBLE_REASONS = (
    "",
    "Released",
    "WaitingForQuota",
    "WaitingForPreemption",
    "QueueStopped",
    "BudgetSpent",
    "NoClusters",
)


class Position(NamedTuple):
    """Positions count from 1."""

    local_queue: int
    global_queue: int
    behind_for_usage: int = 0
    """How many of the jobs ahead are of LocalQueues that have used less lately."""


class Waiting(NamedTuple):
    """A job that is in line, and whose Workload has not been read."""

    rank: Rank
    local_queue: Key
    job: str


def is_admissible(status: WorkloadStatus) -> bool:
    """For a pending job. One that has just been evicted still shows the eviction's reason."""
    last = status.last_eviction
    return status.reason in ADMISSIBLE_REASONS or (
        last is not None and status.reason == last.reason
    )


def positions(
    workloads: Iterable[Workload],
    local_queues: Mapping[Key, LocalQueue],
    global_queues: Mapping[str, GlobalQueue],
    now: float,
    unread: Iterable[Waiting] = (),
) -> dict[str, Position]:
    """By the Workloads' UIDs."""
    targets, unknown = {key: e.spec.target for key, e in local_queues.items()}, GlobalQueueSpec()
    queued = [(rank, key, targets[key]) for rank, key, _ in unread if key in targets]
    for workload in workloads:
        local_queue = workload.metadata.namespace, workload.spec.queue_name
        waits = waits_in_queue(workload, now) and is_admissible(workload.status)
        if waits and local_queue in local_queues:
            target = targets[local_queue]
            queue = global_queues[target].spec if target in global_queues else unknown
            queued.append((rank_of(workload, queue), local_queue, target))
    return numbered(queued, standings(local_queues.values(), global_queues, now))


def numbered(
    queued: Iterable[tuple[Rank, Key, str]], usage: Mapping[Key, Standing]
) -> dict[str, Position]:
    """Each job comes with its LocalQueue and its GlobalQueue."""
    counts: Counter[Key | str] = Counter()
    lighter: dict[tuple[str, float], int] = {}
    scores, found = {key: standing.score for key, standing in usage.items()}, {}
    in_order = sorted((scores.get(job[1], 0.0), *job) for job in queued)
    for score, rank, local_queue, target in in_order:
        behind = lighter.setdefault((target, score), counts[target])
        counts[local_queue] += 1
        counts[target] += 1
        found[rank.uid] = Position(counts[local_queue], counts[target], behind)
    return found
