"""Writes each GlobalQueue's status, at most once in a while however busy the queue is."""

import math
from collections import Counter
from collections.abc import Callable

from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import Key
from cluster_adapters.quantity import format_quantity
from dispatcher.api.base import Cause, with_condition
from dispatcher.api.queues import FlavorUsage, GlobalQueue, GlobalQueueStatus, ResourceUsage
from dispatcher.api.workload import Phase
from dispatcher.controllers.admissions import Admissions
from dispatcher.controllers.caches import Caches
from dispatcher.core.queueing import inactive

ALL_QUEUES: Key = ("", "")

_PAUSE = 2.0


class QueueController:
    def __init__(
        self, manager: KubeApi, caches: Caches, admissions: Admissions, clock: Callable[[], float]
    ) -> None:
        self._manager = manager
        self._caches = caches
        self._admissions = admissions
        self._clock = clock
        self._next_at = 0.0

    def reconcile(self, _: Key) -> float:
        now = self._clock()
        if now < self._next_at:
            return self._next_at
        self._next_at = now + _PAUSE
        pending = self._count_pending()
        for queue in self._caches.global_queues.values():
            status = self._status(queue, pending[queue.name], now)
            if status != queue.status:
                written = self._manager.replace(queue.resource, queue.with_status(status), "status")
                self._caches.global_queues.remember(written)
        return math.inf

    def _count_pending(self) -> Counter[str]:
        pending: Counter[str] = Counter()
        for workload in self._caches.workloads.values():
            if workload.status.phase is Phase.PENDING:
                local = self._caches.local_queues.get(workload.key[0], workload.spec.queue_name)
                pending[local.spec.target if local else ""] += 1
        return pending

    def _status(self, queue: GlobalQueue, pending: int, now: float) -> GlobalQueueStatus:
        used, holders = self._admissions.usage(queue.name)
        problem = inactive(queue, self._caches.settled.flavors)
        cause = problem or Cause(reason="Ready")
        reservation = [
            FlavorUsage(
                name=flavor.name,
                resources=[
                    ResourceUsage(
                        name=quota.name,
                        total=format_quantity(used.get((flavor.name, quota.name), 0), quota.name),
                    )
                    for quota in flavor.resources
                ],
            )
            for group in queue.spec.resource_groups
            for flavor in group.flavors
        ]
        return GlobalQueueStatus(
            pending_workloads=pending,
            reserving_workloads=holders,
            flavors_reservation=reservation,
            conditions=with_condition(queue.status.conditions, "Active", not problem, cause, now),
        )
