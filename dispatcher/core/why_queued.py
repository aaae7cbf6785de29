"""A pending job's place in line, what it is short of just now, and who holds that."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from cluster_adapters.kube.objects import Key
from dispatcher.api.base import Cause
from dispatcher.api.explanation import Holder, QueueStanding, Shortage
from dispatcher.api.queues import GlobalQueue, LocalQueue
from dispatcher.api.workload import Workload
from dispatcher.core import queueing
from dispatcher.core.positions import positions
from dispatcher.core.queue_status import shown_usage
from dispatcher.core.quota.book import Book
from dispatcher.core.quota.tree import Node
from dispatcher.core.quota.usage import FlavorResource, describe, format_amount, usage_of

_MOST_HOLDERS = 5


@dataclass(frozen=True)
class Surroundings:
    facts: queueing.QueueFacts
    workloads: Sequence[Workload]
    """Those that the reader may see."""
    sees_all: bool
    local_queues: Mapping[Key, LocalQueue]
    global_queues: Mapping[str, GlobalQueue]


def queue_standing(workload: Workload, around: Surroundings, now: float) -> QueueStanding:
    door = around.facts.local_queue
    standing = QueueStanding(
        local_queue=workload.spec.queue_name, global_queue=door.spec.target if door else None
    )
    places = positions(around.workloads, around.local_queues, around.global_queues, now)
    if place := places.get(workload.uid):
        standing.local_position = place.local_queue
        standing.global_position = place.global_queue if around.sees_all else None
    if door and workload.status.reason == "WaitingForQuota":
        queue = around.facts.tree.queue(door.spec.target)
        shortages = _shortages(workload, queue, around)
        holders = _holders(queue, list(shortages), around)
        standing.shortages, standing.holders = list(shortages.values()), holders[:_MOST_HOLDERS]
        standing.more_holders = len(holders[_MOST_HOLDERS:])
    return standing


def _shortages(
    workload: Workload, queue: Node, around: Surroundings
) -> dict[FlavorResource, Shortage]:
    """Empty if one of its choices fits, so that it waits only for its turn."""
    shape, book = queueing.assess(workload.spec, around.facts), Book()
    if isinstance(shape, Cause):
        return {}
    for name, other in around.global_queues.items():
        book.add(around.facts.tree.queue(name), shown_usage(other.status))
    choices = [(dict(usage), book.lacks(queue, usage)) for usage in shape.least]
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
        for key, amount in lacks
    }


def _holders(queue: Node, short: list[FlavorResource], around: Surroundings) -> list[Holder]:
    found = []
    for other in around.workloads:
        admission = other.status.admission
        if not admission or other.closed:
            continue
        shares = around.facts.tree.queue(admission.global_queue).path[-1] is queue.path[-1]
        held = [item for item in usage_of(admission.pod_set_assignments) if item[0] in short]
        if shares and held:
            holder = Holder(
                job=f"{other.metadata.namespace}/{other.spec.job_ref.name}",
                global_queue=admission.global_queue,
                phase=other.status.phase,
                priority=other.spec.priority,
                holds=", ".join(describe(key, amount) for key, amount in held),
            )
            found.append((-held[0][1], holder.job, holder))
    return [holder for *_, holder in sorted(found, key=lambda each: each[:2])]
