"""What is not on record because it changes too often: positions, and free quota."""

import contextlib
import math
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from cluster_adapters.kube.errors import ForbiddenError
from dispatcher.api.queues import Cohort, GlobalQueue, LocalQueue
from dispatcher.api.workload import Phase, Workload
from dispatcher.client.manager import Manager
from dispatcher.client.workload_list import REQUEUED, WorkloadList
from dispatcher.core.explain.positions import ADMISSIBLE_REASONS, Waiting, positions
from dispatcher.core.scheduler.queue_status import shown_usage
from dispatcher.core.scheduler.quota.requests import Rank
from dispatcher.core.scheduler.quota.tree import Tree
from dispatcher.core.scheduler.quota.usage import format_amount
from dispatcher.core.scheduler.quota.usage_tree import UsageTree


def read_line(
    listed: WorkloadList, known: Sequence[Workload], field_selector: str = REQUEUED
) -> tuple[list[Workload], list[Waiting]]:
    """Every job that is in line, and those that match. `known` have been read just now."""
    with ThreadPoolExecutor(1) as pool:
        backlog = pool.submit(listed.backlog if listed.many else list)
        read = {each.uid: each for each in (*listed.at_least(field_selector), *known)}
    return list(read.values()), [
        Waiting(Rank(-e.priority, e.submitted, e.order, e.uid), (e.namespace, e.queue), e.job)
        for e in backlog.result()
        if e.reason in ADMISSIBLE_REASONS and e.uid not in read
    ]


def read_positions(
    manager: Manager, shown: list[Workload], listed: WorkloadList
) -> dict[str, dict[str, int]]:
    """By UID. `shown` are of that list. Who may read only that gets only local positions."""
    if not any(workload.status.phase is Phase.PENDING for workload in shown):
        return {}
    queues: dict[str, GlobalQueue] = {}
    with contextlib.suppress(ForbiddenError):
        queues = {queue.name: queue for queue in manager.read_all(GlobalQueue)}
    for seen in listed.widest(), listed:
        with contextlib.suppress(ForbiddenError):
            local_queues = {q.key: q for q in manager.read_all(LocalQueue, seen.namespace)}
            # Where all are in one namespace, what has been read of it will do.
            same = listed.count == seen.count < math.inf
            workloads, unread = read_line(listed if same else seen, shown)
            places = positions(workloads, local_queues, queues, time.time(), unread)
            return {
                uid: {"localQueue": places[uid].local_queue}
                | ({} if seen.namespace else {"globalQueue": places[uid].global_queue})
                for uid in places.keys() & {each.uid for each in shown}
            }
    return {}


def free_quota(
    queues: list[GlobalQueue], cohorts: list[Cohort]
) -> dict[str, dict[str, dict[str, str]]]:
    """By queue, flavor and resource: what a job could get now, borrowing included."""
    tree, usage = Tree(queues, cohorts), UsageTree()
    for queue in queues:
        usage.add(tree.queue(queue.name), shown_usage(queue.status))

    def free(queue: GlobalQueue, flavor: str, resource: str) -> str:
        key = flavor, resource
        return format_amount(key, usage.available(tree.queue(queue.name), key))

    return {
        queue.name: {
            flavor.name: {q.name: free(queue, flavor.name, q.name) for q in flavor.resources}
            for group in queue.spec.resource_groups
            for flavor in group.flavors
        }
        for queue in queues
    }
