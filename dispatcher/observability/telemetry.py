"""Tells the outside world what has been recorded: logs, spans, Events and notifications."""

from collections.abc import Iterable

import structlog

from cluster_adapters.kube.api import KubeApi
from dispatcher.api.workload import Workload, WorkloadStatus
from dispatcher.core.explain.events import events
from dispatcher.core.history import trace
from dispatcher.observability.events import EventWriter
from dispatcher.observability.notifications.notifier import Notifier
from workers.protocol.spans import DISPATCHER
from workers.protocol.steps import trace_id
from workers.runtime.tracing import Collector

log = structlog.get_logger()

# The SDK sends a batch every 5 s, and retries it for 10.
_UNSENT_SECONDS = 30.0


class Telemetry:
    def __init__(self, manager: KubeApi, namespace: str) -> None:
        self._collector = Collector(DISPATCHER)
        self.events = EventWriter(manager)
        self.notifier = Notifier(manager, namespace, self.events.offer)

    def listener(self, workload: Workload, new: WorkloadStatus) -> None:
        old = workload.status
        if (old.phase, old.reason) != (new.phase, new.reason):
            log.info(
                str(new.phase),
                job=f"{workload.key[0]}/{workload.spec.job_ref.name}",
                workload="/".join(workload.key),
                trace_id=trace_id(workload.uid),
                attempt=new.attempt,
                cluster=new.cluster_name,
                reason=new.reason,
            )
        if new.preemption and new.preemption != old.preemption:
            # The Workloads do not name jobs of other namespaces, so this is where to find out.
            victims = [trace_id(victim.uid) for victim in new.preemption.victims]
            log.info("preempting", workload="/".join(workload.key), victim_trace_ids=victims)
        for event in events(old, new):
            self.events.offer(workload, event)
        if self._collector.wanted:
            for span in trace.spans_ended_by(workload, new):
                self._collector.send(span)

    def take_over(self, workloads: Iterable[Workload]) -> None:
        """Exports the latest spans again, with the same ids: a killed leader had not sent them."""
        if self._collector.wanted:
            for span in trace.last_spans(workloads, _UNSENT_SECONDS):
                self._collector.send(span)

    def close(self) -> None:
        self.notifier.close()
        self.events.close()
        self._collector.close()
