"""The part of `why` that concerns other jobs, from their rows. The rules are the core's."""

from collections import Counter
from collections.abc import Iterable

from cluster_adapters.kube.objects import Key
from dispatcher.api.base import LabelSelector
from dispatcher.api.explanation import Holder, QueueStanding
from dispatcher.api.queues import GlobalQueue, LocalQueue
from dispatcher.api.workload import Workload
from dispatcher.core.positions import Position
from dispatcher.core.queueing import QueueFacts
from dispatcher.core.quota.usage import describe
from dispatcher.core.why_queued import Surroundings, queue_standing
from dispatcher.dashboard.rows import Row
from dispatcher.dashboard.sight import Sight

_MOST_HOLDERS = 5


def places(sight: Sight, wanted: Iterable[Row]) -> dict[str, Position]:
    """By UID, for the GlobalQueues that the wanted rows wait in."""
    target_of = {key: door.spec.target for key, door in sight.doors.items()}
    targets = {target_of.get((row.namespace, row.queue)) for row in wanted if row.ranks} - {None}
    if not targets:
        return {}
    specs, in_line = {name: queue.spec for name, queue in sight.queues.items()}, []
    for row in sight.rows:
        door = row.namespace, row.queue
        if row.ranks and row.in_line_from <= sight.now and target_of.get(door) in targets:
            in_line.append((row.rank(specs.get(target_of[door])), door))
    counts: Counter[Key | str] = Counter()
    found = {}
    for rank, door in sorted(in_line):
        counts[door] += 1
        counts[target_of[door]] += 1
        found[rank.uid] = Position(counts[door], counts[target_of[door]])
    return found


def standing_of(workload: Workload, row: Row, sight: Sight) -> QueueStanding:
    sees_all = sight.limited.isdisjoint({Workload.resource.kind, LocalQueue.resource.kind})
    door = sight.doors.get((row.namespace, row.queue))
    queue = sight.queues.get(door.spec.target) if door else None
    facts = QueueFacts(row.namespace, {}, door, queue and _open(queue), sight.flavors, sight.tree)
    around = Surroundings(facts, (), sees_all, sight.doors, sight.queues)
    standing = queue_standing(workload, around, sight.now)
    if place := places(sight, [row]).get(row.uid):
        standing.local_position = place.local_queue
        standing.global_position = place.global_queue if sees_all else None
    if standing.shortages:
        _add_holders(standing, sight)
    return standing


def _open(queue: GlobalQueue) -> GlobalQueue:
    """A job that waits for quota has passed the selector, so namespaces need no watch."""
    spec = queue.spec.model_copy(update={"namespace_selector": LabelSelector()})
    return queue.model_copy(update={"spec": spec})


def _add_holders(standing: QueueStanding, sight: Sight) -> None:
    short = {(each.flavor, each.resource) for each in standing.shortages}
    root = sight.tree.queue(standing.global_queue or "").root
    found = [
        (row, held)
        for row in sight.rows
        if (held := [item for item in row.holds if item[0] in short])
        and sight.tree.queue(row.holds_in).root is root
    ]
    found.sort(key=lambda each: (-each[1][0][1], f"{each[0].namespace}/{each[0].name}"))
    standing.more_holders = len(found[_MOST_HOLDERS:])
    standing.holders = [
        Holder(
            job=f"{row.namespace}/{row.name}",
            global_queue=row.holds_in,
            phase=row.phase,
            priority=row.priority,
            holds=", ".join(describe(key, amount) for key, amount in held),
        )
        for row, held in found[:_MOST_HOLDERS]
    ]
