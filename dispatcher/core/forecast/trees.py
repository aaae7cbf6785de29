"""The scheduler's jobs by tree of queues, since each tree's starts are estimated by themselves."""

import heapq
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from dispatcher.core.forecast.snapshot import MOST_PENDING
from dispatcher.core.scheduler.quota.requests import QuotaRequest, QuotaReservation
from dispatcher.core.scheduler.quota.tree import Node, Tree

TreeName = tuple[str, bool]

_RANK = attrgetter("rank")


@dataclass
class TreeJobs:
    running: list[QuotaReservation] = field(default_factory=list)
    pending: dict[str, list[QuotaRequest]] = field(default_factory=dict)
    """By queue, in order of rank."""

    def state(self) -> frozenset[object]:
        """It stays the same for as long as nothing happens."""
        held = ((each.uid, each.stage, each.usage, each.length) for each in self.running)
        asked = ((r.rank, r.shape, r.length) for each in self.pending.values() for r in each)
        return frozenset((*held, *asked))


def tree_name(queue: Node) -> TreeName:
    # By name, since the nodes are rebuilt whenever a queue changes.
    return queue.root.name, queue.root.is_queue


def by_tree(
    tree: Tree,
    running: Sequence[QuotaReservation],
    pending: Sequence[QuotaRequest],
    usage: Mapping[str, float],
) -> dict[TreeName, TreeJobs]:
    """The trees in which jobs wait, with as many of the first as are estimated.

    `usage` is that of the LocalQueues whose jobs are ordered by it.
    """
    by_queue: defaultdict[str, list[QuotaRequest]] = defaultdict(list)
    for request in pending:
        by_queue[request.queue].append(request)
    trees: defaultdict[TreeName, TreeJobs] = defaultdict(TreeJobs)
    for queue, requests in by_queue.items():
        trees[tree_name(tree.queue(queue))].pending[queue] = requests
    for jobs in trees.values():
        most = max(MOST_PENDING // len(jobs.pending), 1)
        for requests in jobs.pending.values():
            first = heapq.nsmallest(most, requests, lambda r: (usage.get(r.local_queue, 0), r.rank))
            requests[:] = sorted(first, key=_RANK)
    for holder in running if trees else ():
        if waiting := trees.get(tree_name(tree.queue(holder.queue))):
            waiting.running.append(holder)
    return dict(trees)
