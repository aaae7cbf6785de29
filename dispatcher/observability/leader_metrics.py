"""Feeds the metrics from one leader's caches, outbox and Redis."""

import contextlib
import time
from collections.abc import Iterator, Mapping

from prometheus_client import Metric

from dispatcher.api.workload import Workload, WorkloadStatus
from dispatcher.bus.leader_bus import LeaderBus
from dispatcher.bus.outbox import Outbox
from dispatcher.cache.caches import Caches
from dispatcher.observability import gauges
from dispatcher.observability.counters import History
from dispatcher.observability.idle import IdleCounters
from workers.protocol.errors import BusError


class LeaderMetrics:
    def __init__(self, caches: Caches, bus: LeaderBus) -> None:
        self.history = History()
        self.idle = IdleCounters()
        self._caches = caches
        self._bus = bus

    def listener(self, workload: Workload, new: WorkloadStatus) -> None:
        queue = new.admission.global_queue if new.admission else self._queue_of(workload)
        self.history.note(queue, workload.status, new)
        self.idle.note(workload, new)

    def collect(self, outbox: Outbox, cursors: Mapping[str, str]) -> Iterator[Metric]:
        """`cursors` say how far each cluster's reports have been read."""
        caches, now = self._caches, time.time()
        queues, clusters = caches.global_queues.values(), caches.clusters.values()
        queue_names, names = [queue.name for queue in queues], [each.name for each in clusters]
        yield from self.history.collect(queue_names, names)
        currencies = {p.currency or "" for each in clusters for p in each.spec.prices or ()}
        yield from self.idle.collect(queue_names, names, currencies)
        yield from gauges.queue_gauges(queues)
        yield from gauges.budget_gauges([*queues, *caches.local_queues.values()])
        yield from gauges.cluster_gauges(clusters)
        backlog = [
            (alike[0].like, len(alike), min(each.queued_at for each in alike))
            for alike in caches.workloads.alike()
            if alike[0].in_backlog
        ]
        yield from gauges.job_gauges(
            caches.workloads.under_way(), self._queue_of, queue_names, names, now, backlog
        )
        backlogs = None
        if outbox.connected:
            with contextlib.suppress(BusError):
                backlogs = self._bus.backlogs({name: cursors.get(name, "0") for name in names})
        yield from gauges.bus_gauges(names, outbox.unanswered(), backlogs, time.time())

    def _queue_of(self, workload: Workload) -> str:
        if admission := workload.status.admission:
            return admission.global_queue
        local_queue = self._caches.local_queues.get(
            workload.metadata.namespace, workload.spec.queue_name
        )
        return local_queue.spec.target if local_queue else gauges.NO_QUEUE
