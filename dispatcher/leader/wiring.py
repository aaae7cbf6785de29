"""Builds a leader's controllers, and maps each watch event and report to the keys to enqueue."""

import threading
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import Key
from cluster_adapters.kube.resources import Resource
from dispatcher.api.base import ApiObject
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import Cohort, GlobalQueue, LocalQueue, ResourceFlavor
from dispatcher.api.workload import Phase, Workload
from dispatcher.bus.outbox import OrderBus, Outbox
from dispatcher.cache.caches import Caches
from dispatcher.cache.job_cache import CachedJob
from dispatcher.cache.workload_cache import CachedWorkload
from dispatcher.controllers.admissions import Admissions
from dispatcher.controllers.budget_status import BudgetStatusWriter
from dispatcher.controllers.budgets import Budgets, ReadStore
from dispatcher.controllers.clusters import ClusterController
from dispatcher.controllers.groups import Groups, ReadStored
from dispatcher.controllers.jobs import Announce
from dispatcher.controllers.learner import Learner
from dispatcher.controllers.pacer import Pacer
from dispatcher.controllers.queues import ALL_QUEUES, QueueController
from dispatcher.controllers.settled import settled, unaffected
from dispatcher.controllers.starts.estimator import Estimator
from dispatcher.controllers.workloads import History, StatusListener, WorkloadController
from dispatcher.core.clusters.health import cluster_views
from dispatcher.core.jobs.eligibility import WITHOUT_A_CLUSTER, binding
from dispatcher.core.jobs.validation import UNKNOWN_CLUSTER
from dispatcher.core.state.decision_input import ClusterView
from workers.bus.base import Epoch
from workers.protocol.messages import GC_KEY, ObservedState, Probe, Report, Upstream

_NEEDS_A_CLUSTER = ("", UNKNOWN_CLUSTER, *WITHOUT_A_CLUSTER)


@dataclass(frozen=True)
class Enqueuers:
    workload: Callable[[Key], None]
    cluster: Callable[[Key], None]
    queues: Callable[[Key], None]
    urgent_workload: Callable[[Key], None] | None = None
    """For a job in flight, which a burst of new ones should not hold up."""
    low_priority_workload: Callable[[Key], None] | None = None
    """For a job that most likely needs nothing, and should hold up no other."""
    stored_usage: Callable[[Key], None] = lambda key: None
    """For `Budgets.read_store`, which may wait for the database."""
    stored_jobs: Callable[[Key], None] = lambda key: None
    """For `Groups.ask_history`, which may too."""


class Controllers:
    """Starts no thread and opens no connection, so a simulation can drive it as it is."""

    def __init__(
        self,
        manager: KubeApi,
        bus: OrderBus,
        caches: Caches,
        enqueue: Enqueuers,
        *,
        installation: str,
        namespace: str,
        clock: Callable[[], float],
        listeners: Sequence[StatusListener] = (),
        announce: Announce = lambda workload, notice: None,
        history: History | None = None,
        read_usage: ReadStore | None = None,
        read_jobs: ReadStored = lambda *_: [],
    ) -> None:
        self._history = history
        self.caches = caches
        self.outbox = Outbox(bus)
        self._enqueue = enqueue
        self._clock = clock
        self._begun = False
        self._followed: frozenset[Key] | None = frozenset()
        """Whose changes count. It is a moment ahead of `caches.served`."""
        self._lock = threading.RLock()
        self.budgets = Budgets(
            caches,
            clock,
            read_usage,
            reconsider=self._budgets_changed,
            request_update=lambda: enqueue.queues(ALL_QUEUES),
            request_store=lambda: enqueue.stored_usage(ALL_QUEUES),
        )
        self._inherited = False
        self.admissions = Admissions(
            caches, self.budgets, enqueue.workload, lambda: enqueue.queues(ALL_QUEUES), clock
        )
        self._learner = learner = Learner(enqueue.workload)
        self._pacer = Pacer(enqueue.workload, enqueue.urgent_workload or enqueue.workload, clock)
        later = enqueue.low_priority_workload or enqueue.workload
        self.estimator = Estimator(caches, self.admissions, learner, later, clock)
        ask_history = partial(enqueue.stored_jobs, ALL_QUEUES)
        self.groups = Groups(manager, caches, enqueue.workload, clock, read_jobs, ask_history)
        self.workloads = WorkloadController(
            manager,
            caches,
            self.admissions,
            self.groups,
            self.outbox,
            learner,
            self._pacer,
            self.estimator.writes,
            installation,
            clock,
            listeners,
            announce,
            history,
        )
        self.clusters = ClusterController(manager, caches, self.outbox, learner, namespace, clock)
        budget_status = BudgetStatusWriter(manager, caches, self.budgets, announce, clock)
        self.queues = QueueController(manager, caches, self.admissions, budget_status, clock)

    def begin(self, only: Collection[Key] | None = None) -> None:
        """Call before anything is reconciled, once every cache has been listed.

        With `only`, the caches may lack the backlog. They must have every Workload that has ever
        had quota, and `only` must name the open ones.
        """
        with self._lock:
            self.groups.inherit()
            self._begun = True
            self.caches.refresh_config()
            self.caches.views = cluster_views(self.caches.clusters.values())
            for cluster in self.caches.clusters.values():
                self._learner.load(cluster.name, cluster)
            self.budgets.configure()
            self.take_in(only)
        for name in self.caches.views:
            self._enqueue.cluster(("", name))

    def take_in(self, more: Collection[Key] | None = None) -> None:
        """Serves these too, whose jobs and Workloads have been read. By default, all the rest."""
        caches = self.caches
        with self._lock:
            before = caches.served
            assert before is not None
            self._followed = served = None if more is None else before.union(more)

            def is_new(key: Key) -> bool:
                return key not in before and (served is None or key in served)

            recorded = [each for each in caches.workloads.entries() if is_new(each.key)]
            jobs = {job.key: job for job in caches.jobs.entries() if is_new(job.key)}
            keys = dict.fromkeys([*(each.key for each in recorded), *jobs])
            self.groups.jobs_changed(jobs)
            self.workloads.inherit(recorded)
            calm = settled(recorded, jobs, caches, self.admissions, self.groups, self._clock())
            pressing = keys.keys() - calm.keys
            self.admissions.inherit(recorded, pressing, calm.queued, last=served is None)
            caches.served, self._inherited = served, True
        later = self._enqueue.low_priority_workload or self._enqueue.workload
        for key in keys:
            (self._enqueue.workload if key in pressing else later)(key)
        for key in before if served is None else ():
            # No race was given a further flavor meanwhile, and no job that depends on others quota.
            self._enqueue.workload(key)
        self._enqueue.queues(ALL_QUEUES)

    def bus_works(self, epoch: Epoch) -> None:
        if self.outbox.connect(epoch, self._clock()):
            self._enqueue_workloads(
                lambda workload: any(lane.order for lane in workload.status.clusters)
            )

    def received(self, cluster: str, message: Upstream) -> None:
        if isinstance(message, Report):
            collected = message.key == GC_KEY and message.finding is ObservedState.CLEAN
            if collected and self.outbox.epoch:
                self.outbox.bus.drop(self.outbox.epoch, cluster, GC_KEY)
            elif key := self.outbox.receive(cluster, message, self._clock()):
                if message.finding is not ObservedState.ERROR:
                    self._pacer.heard(cluster)
                (self._enqueue.urgent_workload or self._enqueue.workload)(key)
            elif message.key != GC_KEY:
                self.outbox.drop_if_unknown(cluster, message.key)
            return
        if isinstance(message, Probe):
            self.clusters.receive_probe(cluster, message)
            self._pacer.review()
        else:
            self.clusters.receive_orphans(cluster, message.orphans)
        self._enqueue.cluster(("", cluster))

    def changed(self, resource: Resource, key: Key, old: Any, new: Any) -> None:
        """Handles a watch event from any cache."""
        if self.caches.jobs.holds(resource):
            self._job_changed(*self.caches.jobs.changed(resource, old, new))
        elif self._begun:
            self._other_changed(resource, key, old, new)

    def _follows(self, key: Key) -> bool:
        return (followed := self._followed) is None or key in followed

    def _job_changed(self, before: dict[Key, CachedJob], after: dict[Key, CachedJob]) -> None:
        jobs = {key: job for key, job in (before | after).items() if self._follows(key)}
        if not jobs:
            return
        for key, job in jobs.items():
            if key not in before:
                self.admissions.expect(key, job.read())
        self.groups.jobs_changed(jobs)
        for key in jobs:
            self._enqueue.workload(key)

    def _workload_changed(
        self, key: Key, before: CachedWorkload | None, after: CachedWorkload | None
    ) -> None:
        if before is None and after and after.in_backlog and not self._follows(key):
            return
        old, new = before.read() if before else None, after.read() if after else None
        if self._history and old and old.uid != (new and new.uid):
            self._history.note_gone(old)
        self.budgets.workload_changed(old, new)
        if self._followed is None:
            self.estimator.seen.workload_changed(old, new)
        if self._follows(key):
            self._enqueue.workload(key)
        if (old and old.status.phase) != (new and new.status.phase):
            self._enqueue.queues(ALL_QUEUES)

    def _other_changed(self, resource: Resource, key: Key, old: Any, new: Any) -> None:
        if resource is Workload.resource:
            self._workload_changed(key, old, new)
        elif resource is WorkerCluster.resource:
            self._cluster_changed(key)
        elif _configuration(old) != _configuration(new):
            self._configuration_changed(resource, key)
        elif resource in (GlobalQueue.resource, LocalQueue.resource, Cohort.resource):
            # The status may be a write that was given up on, and landed after all.
            self._enqueue.queues(ALL_QUEUES)

    def _cluster_changed(self, key: Key) -> None:
        with self._lock:
            self._learner.load(key[1], self.caches.clusters.get(*key))
            before, after = self.caches.views, cluster_views(self.caches.clusters.values())
            self.caches.views = after
        self._enqueue.cluster(key)
        for name in sorted(before.keys() | after.keys()):
            if before.get(name) != after.get(name):
                self._view_changed(name, before.get(name), after.get(name))

    def _view_changed(self, name: str, old: ClusterView | None, new: ClusterView | None) -> None:
        if new and new.ready and not (old and old.ready):
            self.outbox.hurry(name)
        if new is None or (new.ready and not (old and old.ready)):
            self._pacer.forget_cluster(name)
        # While it stays down only the seconds change, and those matter to its own jobs alone.
        for_all = not (
            old and new and old.down_for and new.down_for and old.obstacle == new.obstacle
        ) or (old.labels, old.drain_at) != (new.labels, new.drain_at)

        rescheduled = (old and old.drain_at) != (new and new.drain_at)

        def concerned(workload: Workload) -> bool:
            status, lane = workload.status, workload.status.lane(name)
            seeking = status.phase is Phase.RACING or status.reason in _NEEDS_A_CLUSTER
            # One that has lost its last cluster must leave the line, or it would preempt in vain.
            choosy = rescheduled or workload.spec.cluster_selector or binding(workload)
            seeking |= status.phase is Phase.PENDING and bool(choosy)
            return bool(lane and lane.order) or (for_all and seeking)

        self._enqueue_workloads(concerned)

    def _configuration_changed(self, resource: Resource, key: Key) -> None:
        with self._lock:
            self.caches.refresh_config()
            if resource in (GlobalQueue.resource, LocalQueue.resource):
                self.budgets.configure()
        namespace = key[1] if resource.kind == "Namespace" else key[0]

        def concerned(workload: Workload) -> bool:
            queued = workload.status.phase is Phase.PENDING or workload.status.admission is not None
            return queued and namespace in ("", workload.metadata.namespace)

        quotas = resource in (GlobalQueue.resource, Cohort.resource, ResourceFlavor.resource)
        can_wait = unaffected(self.caches, self.admissions, self._clock()) if quotas else ()
        self._enqueue_workloads(concerned, can_wait)
        if resource is LocalQueue.resource:
            for job_key in self.caches.jobs.workload_keys():
                here = job_key[0] == namespace and self._follows(job_key)
                if here and not self.caches.workloads.entry(job_key):
                    self._enqueue.workload(job_key)
        self._enqueue.queues(ALL_QUEUES)

    def _budgets_changed(self, queues: Collection[Key], publish: Callable[[], None]) -> None:
        if not self._inherited:
            # `begin` goes on to look at every job.
            publish()
            return
        later = self._enqueue.low_priority_workload or self._enqueue.workload
        for key, can_wait in self.admissions.reconsider(queues, publish).items():
            (later if can_wait else self._enqueue.workload)(key)

    def _enqueue_workloads(
        self, concerned: Callable[[Workload], bool], can_wait: Collection[Key] = ()
    ) -> None:
        later = self._enqueue.low_priority_workload or self._enqueue.workload
        for each in self.caches.workloads.where(lambda w: not w.closed and concerned(w)):
            if self._follows(each.key):
                (later if each.key in can_wait else self._enqueue.workload)(each.key)


def _configuration(item: Any) -> object:
    """An object without the parts that the dispatcher itself writes."""
    return item.model_dump(exclude={"metadata", "status"}) if isinstance(item, ApiObject) else item
