"""Explains a pending job: its position, the quota that it lacks, and which jobs hold that."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from cluster_adapters.kube.objects import Key
from dispatcher.api.base import Cause
from dispatcher.api.explanation import Holder, QueueStanding, Shortage
from dispatcher.api.queues import GlobalQueue, LocalQueue
from dispatcher.api.workload import Workload
from dispatcher.core.explain.positions import Position, Waiting, positions
from dispatcher.core.jobs.intake import command_target
from dispatcher.core.scheduler import queueing
from dispatcher.core.scheduler.queue_status import shown_usage
from dispatcher.core.scheduler.quota.tree import Node, Tree
from dispatcher.core.scheduler.quota.usage import (
    FlavorResource,
    Usage,
    describe,
    format_amount,
    total,
    usage_of,
)
from dispatcher.core.scheduler.quota.usage_tree import UsageTree
from dispatcher.core.scheduler.recent_usage.standings import standings
from dispatcher.core.scheduler.reservations import other_copies
from dispatcher.core.scheduler.shortfall import WAITING_FOR_QUOTA, scarcest

_MOST_HOLDERS = 5
_MOST_AHEAD = 5


@dataclass(frozen=True)
class Surroundings:
    context: queueing.QueueContext
    workloads: Sequence[Workload]
    """Those that the reader may see."""
    sees_all: bool
    local_queues: Mapping[Key, LocalQueue]
    global_queues: Mapping[str, GlobalQueue]
    unread: Sequence[Waiting] = ()
    """Those in line that `workloads` lacks."""


class QuotaHolder(NamedTuple):
    job: str
    global_queue: str
    phase: str
    priority: int
    usage: Usage


def queue_standing(workload: Workload, around: Surroundings, now: float) -> QueueStanding:
    local_queue = around.context.local_queue
    standing = QueueStanding(
        local_queue=workload.spec.queue_name,
        global_queue=local_queue.spec.target if local_queue else None,
    )
    places = positions(
        around.workloads, around.local_queues, around.global_queues, now, around.unread
    )
    if place := places.get(workload.uid):
        feeding = {
            key
            for key, each in around.local_queues.items()
            if each.spec.target == standing.global_queue
        }
        jobs = [
            (w.uid, (w.key[0], w.spec.queue_name), w.spec.job_ref.name) for w in around.workloads
        ]
        jobs += [(rank.uid, key, job) for rank, key, job in around.unread]
        line = (
            (places[uid], f"{key[0]}/{job}")
            for uid, key, job in jobs
            if uid in places and key in feeding
        )
        note_place(standing, place, line, sees_all=around.sees_all)
        note_usage(standing, place, around, now)
    if local_queue and workload.status.reason == WAITING_FOR_QUOTA:
        queue = around.context.tree.queue(local_queue.spec.target)
        standing.shortages = list(_shortages(workload, queue, around).values())
        name_holders(standing, _holders(around.workloads), around.context.tree)
    return standing


def note_place(
    standing: QueueStanding,
    place: Position,
    line: Iterable[tuple[Position, str]],
    *,
    sees_all: bool,
) -> None:
    """`line` has the jobs that wait in the same GlobalQueue."""
    standing.local_position = place.local_queue
    standing.global_position = place.global_queue if sees_all else None
    ahead = sorted((at.global_queue, job) for at, job in line)[: place.global_queue - 1]
    standing.ahead = [job for _, job in ahead[:_MOST_AHEAD]]
    standing.more_ahead = len(ahead[_MOST_AHEAD:])


def note_usage(standing: QueueStanding, place: Position, around: Surroundings, now: float) -> None:
    local = around.context.local_queue
    own = local and standings([local], around.global_queues, now).get(local.key)
    count = place.behind_for_usage
    if not own or not own.score or (around.sees_all and not count):
        return
    jobs = f"{count} job{'' if count == 1 else 's'}" if around.sees_all else "the jobs"
    rule = f"{jobs} of LocalQueues that have used less, whatever its priority."
    name = f"LocalQueue {standing.local_queue}"
    standing.recent_usage = (
        f"The recent usage of {name} (on average {own.in_words()}) puts it behind {rule}"
        if own.weight
        else f"{name} has the weight 0, so it comes after the jobs of all that have a weight."
    )


def way_ahead(
    workload: Workload, classes: Mapping[str, int], local_queue: LocalQueue | None
) -> str:
    """How to give it the next priority, if there is one that it may have."""
    limit = local_queue.spec.max_priority if local_queue else None
    higher = [(value, name) for name, value in classes.items() if value > workload.spec.priority]
    if not higher or (limit is not None and workload.spec.priority >= limit):
        return ""
    command = f"roadstead priority {command_target(workload)} --to {min(higher)[1]}"
    return f" To raise its priority, run `{command}`."


def _shortages(
    workload: Workload, queue: Node, around: Surroundings
) -> dict[FlavorResource, Shortage]:
    """What the job lacks. Empty if it would fit, and only waits behind other jobs."""
    shape, usage_tree = queueing.assess(workload.spec, around.context), UsageTree()
    if isinstance(shape, Cause):
        return {}
    for name, other in around.global_queues.items():
        usage_tree.add(around.context.tree.queue(name), shown_usage(other.status))
    choices = [(dict(usage), usage_tree.lacks(queue, usage)) for usage in shape.least]
    if not all(lacks for _, lacks in choices):
        return {}
    return {
        key: Shortage(
            flavor=key[0],
            resource=key[1],
            needed=format_amount(key, needs[key]),
            short=format_amount(key, amount),
        )
        for needs, lacks in choices
        for key, amount in scarcest(lacks)
    }


def name_holders(standing: QueueStanding, holders: Iterable[QuotaHolder], tree: Tree) -> None:
    """Lists the jobs in its cohort that hold most of what the job lacks."""
    short = {(each.flavor, each.resource) for each in standing.shortages}
    root = tree.queue(standing.global_queue or "").root
    found = [
        (other, held)
        for other in (holders if short else ())
        if (held := [item for item in other.usage if item[0] in short])
        and tree.queue(other.global_queue).root is root
    ]
    found.sort(key=lambda each: (-each[1][0][1], each[0].job))
    standing.more_holders = len(found[_MOST_HOLDERS:])
    standing.holders = [
        Holder(
            job=other.job,
            global_queue=other.global_queue,
            phase=other.phase,
            priority=other.priority,
            holds=", ".join(describe(key, amount) for key, amount in held),
        )
        for other, held in found[:_MOST_HOLDERS]
    ]


def _holders(workloads: Iterable[Workload]) -> Iterator[QuotaHolder]:
    for other in workloads:
        if (admission := other.status.admission) and not other.closed:
            job = f"{other.metadata.namespace}/{other.spec.job_ref.name}"
            usage = total([usage_of(admission.pod_set_assignments), other_copies(other.status)])
            yield QuotaHolder(
                job, admission.global_queue, other.status.phase, other.spec.priority, usage
            )
