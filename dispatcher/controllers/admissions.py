"""The ledger, shared between the controllers' threads."""

import threading
from collections.abc import Callable, Iterable

from cluster_adapters.kube.objects import Key
from dispatcher.api.base import Cause
from dispatcher.api.queues import GlobalQueue
from dispatcher.api.workload import Admission, Phase, Workload
from dispatcher.controllers.caches import Caches
from dispatcher.core import queueing
from dispatcher.core.facts import Grant
from dispatcher.core.ledger import Ask, Ledger
from dispatcher.core.quota import FlavorResource


class Admissions:
    def __init__(
        self, caches: Caches, wake: Callable[[Key], None], usage_changed: Callable[[], None]
    ) -> None:
        self._caches = caches
        self._wake = wake
        self._usage_changed = usage_changed
        self._ledger = Ledger()
        self._waiting: dict[str, Key] = {}
        self._unseen: set[Key] = set()
        self._lock = threading.Lock()

    def inherit(self, keys: Iterable[Key]) -> None:
        """Takes over the recorded quota. Nothing is granted until all `keys` have had a turn."""
        with self._lock:
            self._unseen = set(keys)
            for queue in self._caches.global_queues.values():
                self._ledger.set_queue(queue.name, queue)
            for workload in self._caches.workloads.values():
                if workload.status.admission and not workload.closed:
                    self._ledger.hold(workload.uid, workload.status.admission, trusted=True)

    @property
    def open(self) -> bool:
        return not self._unseen

    def had_a_turn(self, key: Key) -> None:
        if self._unseen:
            with self._lock:
                self._unseen.discard(key)
                self._admit()

    def set_queue(self, name: str, queue: GlobalQueue | None) -> None:
        with self._lock:
            self._ledger.set_queue(name, queue)
            self._admit()

    def hold(self, workload: Workload, admission: Admission) -> bool:
        """False for quota that a deposed leader granted and that is not there."""
        with self._lock:
            self._waiting.pop(workload.uid, None)
            # Once a copy is committed its pods exist, whatever the quota says.
            trusted = workload.status.phase is not Phase.RACING
            backed = self._ledger.hold(workload.uid, admission, trusted=trusted)
            self._admit()
            return backed

    def release(self, uid: str) -> None:
        with self._lock:
            self._waiting.pop(uid, None)
            self._ledger.release(uid)
            self._admit()

    def ask(self, workload: Workload) -> Grant | Cause:
        facts = self._caches.queue_facts(workload.metadata.namespace, workload.spec.queue_name)
        choices = queueing.assess(workload.spec, facts)
        if isinstance(choices, Cause):
            self.release(workload.uid)
            return choices
        queue = facts.global_queue
        assert queue is not None
        if cause := queueing.no_cluster(workload.spec, queue.spec.dispatch, self._caches.views):
            self.release(workload.uid)
            return cause
        with self._lock:
            self._waiting[workload.uid] = workload.key
            self._ledger.ask(workload.uid, Ask.of(workload, queue.name, choices))
            self._admit(asking=workload.uid)
            chosen = self._ledger.grant(workload.uid)
        if chosen is None:
            return queueing.waiting_for_quota(choices, queue)
        admission = Admission(
            global_queue=queue.name,
            job_digest=workload.spec.job_digest,
            pod_set_assignments=[
                options[index].assignment for options, index in zip(choices, chosen, strict=True)
            ],
        )
        return Grant(admission, queue.spec.dispatch)

    def usage(self, queue: str) -> tuple[dict[FlavorResource, int], int]:
        with self._lock:
            return self._ledger.used(queue), self._ledger.holders(queue)

    def _admit(self, asking: str = "") -> None:
        if self._unseen or not self._ledger.changed:
            return
        for uid in self._ledger.admit():
            if uid != asking:
                self._wake(self._waiting[uid])
        self._usage_changed()
