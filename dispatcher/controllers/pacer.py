"""What the races must know of each other, shared between threads. It is kept only in memory."""

import math
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace

from cluster_adapters.kube.objects import Key
from dispatcher.api.workload import Phase, Workload, WorkloadStatus
from dispatcher.core.state.decision_input import DecisionInput, Grant
from dispatcher.core.strategies.contacts import Contacts
from dispatcher.core.strategies.pacing import RequestLines
from dispatcher.core.strategies.warm_nodes import Demands

_REVIEW_EVERY = 1.0


class Pacer:
    def __init__(
        self,
        enqueue: Callable[[Key], None],
        enqueue_urgently: Callable[[Key], None],
        clock: Callable[[], float],
    ) -> None:
        self._enqueue = enqueue
        self._enqueue_urgently = enqueue_urgently
        self._clock = clock
        self._lines = RequestLines()
        self._contacts = Contacts()
        self._demands = Demands()
        self._reviewed_at = -math.inf
        self._lock = threading.Lock()

    def inherit(self, workloads: Iterable[Workload]) -> None:
        """Counts the requests on record, before a new leader makes any."""
        inputs = DecisionInput(self._clock(), {})
        with self._lock:
            for workload in workloads:
                if workload.status.admission and not workload.closed:
                    self._lines.follow(workload, workload.status, inputs)
                    self._demands.follow(workload.key, workload.status)

    def with_turns(self, workload: Workload, inputs: DecisionInput) -> DecisionInput:
        dispatch = workload.status.dispatch if workload.status.phase is Phase.RACING else None
        if isinstance(inputs.verdict, Grant):
            dispatch = inputs.verdict.dispatch
        if dispatch is None:
            return inputs
        with self._lock:
            turns = self._lines.turns(workload, dispatch, inputs.now)
            contacts = self._contacts.all()
        return replace(inputs, turns=turns, contacts=contacts, demand=self._demands.total)

    def take_turns(self, workload: Workload, status: WorkloadStatus, inputs: DecisionInput) -> bool:
        """Counts the status before it is written. False if it must be decided again."""
        with self._lock:
            if not self._lines.has_room(workload, status, inputs):
                return False
            due = self._lines.follow(workload, status, inputs)
            self._demands.follow(workload.key, status)
        for key in due:
            self._enqueue_urgently(key)
        return True

    def recorded(self, before: WorkloadStatus, after: WorkloadStatus) -> None:
        """Notes the new requests, which their clusters are about to be sent."""
        serials = {lane.name: lane.serial for lane in before.clusters}
        with self._lock:
            for lane in after.clusters:
                if lane.serial > serials.get(lane.name, 0):
                    self._contacts.asked(lane.name, self._clock())

    def heard(self, cluster: str) -> None:
        with self._lock:
            self._contacts.heard(cluster, self._clock())

    def review(self) -> None:
        """Wakes the jobs that wait for a cluster that has turned out slow or unresponsive."""
        with self._lock:
            now = self._clock()
            if abs(now - self._reviewed_at) < _REVIEW_EVERY:
                return
            self._reviewed_at, keys = now, self._lines.take_unrecorded(now)
            for cluster in self._contacts.review(now):
                keys += self._lines.waiting_for(cluster)
        for key in keys:
            self._enqueue(key)

    def forget(self, key: Key) -> None:
        with self._lock:
            due = self._lines.forget(key, self._clock())
            self._demands.follow(key, None)
        for other in due:
            self._enqueue_urgently(other)

    def forget_cluster(self, cluster: str) -> None:
        with self._lock:
            self._contacts.forget(cluster)
