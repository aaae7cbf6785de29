"""The watches and threads that drive the controllers for one term as leader."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, TypeVar

import structlog
from prometheus_client import Metric

from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.objects import Key, Obj
from cluster_adapters.kube.resources import JOBS, Resource
from dispatcher.bus.leader_bus import LeaderBus
from dispatcher.bus.questions import Questions
from dispatcher.cache.caches import Caches
from dispatcher.controllers.agents import AgentController
from dispatcher.controllers.log_drain import LogDrain
from dispatcher.controllers.workqueue import Priority, Reconcile, WorkQueue
from dispatcher.leader.backlog_watches import BacklogWatches
from dispatcher.leader.history import HistoryKeeper
from dispatcher.leader.starts import start_predicting
from dispatcher.leader.stored_usage import stored_hours
from dispatcher.leader.takeover import Takeover
from dispatcher.leader.wiring import Controllers, Enqueuers
from dispatcher.observability.leader_metrics import LeaderMetrics
from dispatcher.observability.telemetry import Telemetry
from dispatcher.store.database import Database
from dispatcher.store.groups import stored_members
from dispatcher.store.logs.archive import LogArchive
from workers.bus.base import Epoch
from workers.protocol.errors import BusError
from workers.runtime.loops import run_loop
from workers.runtime.settings import Settings

T = TypeVar("T")

log = structlog.get_logger()

_OPTIONAL = {each for k in KINDS.values() for each in (k.stored_as, *k.runtimes)} - {JOBS}
_CONTROLLERS = ("workloads", "clusters", "queues", "budgets", "dependencies")
_WORKLOAD_THREADS = 8
_READ_SECONDS = 0.5
_TRIM_SECONDS = 10.0
_STALL_SECONDS = 120.0
# A job that ended before that has left neither idle nodes nor unsent spans.
_RECENT_SECONDS = 3600.0


class LeaderRuntime:
    """No state carries over from an earlier term, except the caches of a large backlog."""

    def __init__(
        self,
        manager: KubeClient,
        bus: LeaderBus,
        database: Database,
        archive: LogArchive,
        *,
        installation: str,
        settings: Settings,
        still_leading: Callable[[], bool],
        telemetry: Telemetry,
        warm: BacklogWatches | None = None,
        jobs_version: str = "",
    ) -> None:
        self.watches = warm or BacklogWatches(manager)
        self._telemetry = telemetry
        self._manager = manager
        self._bus = bus
        self._database = database
        self._archive = archive
        self._questions = Questions(settings)
        self._still_leading = still_leading
        self._informers: list[Informer[Any]] = []
        self._queues = {name: WorkQueue(name) for name in _CONTROLLERS}
        self._begun = threading.Event()
        self._knows_all = threading.Event()
        self._jobs_seen = ""
        self._stopped = threading.Event()
        self._cursors: dict[str, str] = {}
        caches = Caches(self._informer)
        self._metrics = LeaderMetrics(caches, bus)
        enqueue = self._queues["workloads"].add
        enqueuers = Enqueuers(
            workload=enqueue,
            cluster=self._queues["clusters"].add,
            queues=self._queues["queues"].add,
            urgent_workload=partial(enqueue, priority=Priority.URGENT),
            low_priority_workload=partial(enqueue, priority=Priority.LOW),
            stored_usage=self._queues["budgets"].add,
            stored_jobs=self._queues["dependencies"].add,
        )
        self.history = HistoryKeeper(
            manager, database, caches, enqueue, settings.history_retention_days
        )
        self.controllers = Controllers(
            manager,
            bus,
            caches,
            enqueuers,
            installation=installation,
            namespace=settings.namespace,
            clock=time.time,
            listeners=[
                telemetry.listener,
                self._metrics.listener,
                partial(telemetry.notifier.listener, caches),
            ],
            announce=telemetry.events.offer,
            history=self.history.recorder,
            read_usage=partial(stored_hours, database),
            read_jobs=partial(stored_members, database),
        )
        self.controllers.outbox.on_answer = self._metrics.history.observe_round_trip
        self._agents = AgentController(
            manager,
            bus.gateway,
            self.controllers,
            installation=installation,
            namespace=settings.namespace,
            clock=time.monotonic,
        )
        unstored = self.history.recorder.unstored
        self._logs = LogDrain(bus.log_spool, caches, database, archive.store, unstored, time.time)
        self._takeover = Takeover(
            manager,
            self.watches,
            self.controllers,
            self._stopped,
            warm=warm is not None,
            jobs_version=jobs_version,
        )
        self.watches.listener = self.controllers.changed
        self._read_under: Epoch | None = None
        self._trimmed_at = -math.inf
        self._backlog_reader = threading.Thread(target=self._read_backlog, daemon=True)
        self._thread = threading.Thread(target=self._run, name="reports", daemon=True)
        self._thread.start()

    def stop(self, drain_seconds: float = 0.0) -> None:
        self._stopped.set()
        self.watches.listener = None
        self.history.stop()
        for informer in self._informers:
            informer.stop()
        for queue in self._queues.values():
            queue.stop()
        deadline = time.monotonic() + drain_seconds
        for queue in self._queues.values():
            queue.join(deadline)

    def watch_failure(self) -> str | None:
        for each in (*self.watches.informers.values(), *self._informers):
            if each.failure:
                return f"The dispatcher cannot watch {each.resource.full_name}: {each.failure}"
        return None

    def unready(self) -> str | None:
        return self.watch_failure() or (
            None if self._begun.is_set() else "still reading the manager"
        )

    def stalled(self) -> str | None:
        if not self._thread.is_alive() and not self._stopped.is_set():
            return "reports are no longer read"
        ended = self._begun.is_set() and not self._backlog_reader.is_alive()
        if ended and not (self._knows_all.is_set() or self._stopped.is_set()):
            return "the backlog is no longer read"
        stuck = [
            n for n, queue in self._queues.items() if queue.longest_processing() > _STALL_SECONDS
        ]
        return f"the {stuck[0]} controller is stuck" if stuck else None

    def metrics(self) -> Iterator[Metric]:
        """Yields nothing until the caches have synced, since partial counts would mislead."""
        if self._knows_all.is_set():
            yield from self._metrics.collect(self.controllers.outbox, self._cursors)
            yield from self.history.metrics()
            yield from self._logs.metrics()
            yield from self._archive.metrics()

    def backlog(self) -> str:
        """What has waited long for the database."""
        return f"{self.history.backlog()} {self._logs.backlog()}".strip()

    def jobs_version(self) -> str:
        """Every change of a Job up to it has been reconciled. Empty if that is not known now."""
        if not self._knows_all.is_set():
            return ""
        # That of the last call, since a change is enqueued a moment after the cache has it.
        seen, self._jobs_seen = self._jobs_seen, str(self.watches.jobs.version)
        return seen if self._queues["workloads"].has_only_low_priority() else ""

    def _informer(self, resource: Resource, parse: Callable[[Obj], T | None]) -> Informer[T]:
        if resource in self.watches.informers:
            return self.watches.informers[resource]

        def changed(key: Key, old: T | None, new: T | None) -> None:
            self.controllers.changed(resource, key, old, new)

        informer = Informer(self._manager, resource, parse, changed, optional=resource in _OPTIONAL)
        self._informers.append(informer)
        return informer

    def _run(self) -> None:
        for informer in self._informers:
            informer.start()
        for informer in (*self.watches.informers.values(), *self._informers):
            while not informer.has_begun.wait(0.5):
                if self._stopped.is_set():
                    return
        controllers, holders = self.controllers, self._takeover.read_holders()
        if self._stopped.is_set():
            return
        recent = list(controllers.caches.workloads.outside_backlog(time.time() - _RECENT_SECONDS))
        self._metrics.idle.inherit(recent)
        controllers.begin(holders)
        self._telemetry.take_over(recent)
        del recent
        for name, reconcile, threads in (
            ("workloads", controllers.workloads.reconcile, _WORKLOAD_THREADS),
            ("clusters", controllers.clusters.reconcile, 2),
            ("queues", controllers.queues.reconcile, 1),
            ("budgets", controllers.budgets.read_store, 1),
            ("dependencies", controllers.groups.ask_history, 1),
        ):
            self._queues[name].start(partial(self._while_leading, reconcile), threads)
        self._agents.start(self._stopped, self._still_leading)
        self.history.start()
        self._logs.start(self._stopped)
        if holders is None:
            self._start_the_rest()
        else:
            self._backlog_reader.start()
        self._begun.set()
        log.info("dispatching")
        run_loop("reports", self._read_reports, self._stopped)

    def _read_backlog(self) -> None:
        self._takeover.read_backlog()
        if not self._stopped.is_set():
            self._start_the_rest()
            log.info("has read the backlog")

    def _start_the_rest(self) -> None:
        self.history.start_chores(self._stopped, self._archive.expire)
        estimator = self.controllers.estimator
        start_predicting(estimator, self._questions, self._database, self._stopped)
        self._knows_all.set()

    def _while_leading(self, reconcile: Reconcile, key: Key) -> float:
        # After a pause this saves futile writes. Safety comes from compare-and-swap and the epoch.
        return reconcile(key) if self._still_leading() else time.time() + 0.5

    def _read_reports(self) -> float:
        epoch, clusters = self.controllers.outbox.epoch, self.controllers.caches.views
        if epoch:
            for name in self._cursors.keys() - clusters.keys():
                with contextlib.suppress(BusError):
                    self._bus.forget_cluster(epoch, name)
        kept = self._cursors if epoch == self._read_under else {}
        pushed = (name for name, view in clusters.items() if not view.agent)
        self._cursors, self._read_under = {name: kept.get(name, "0") for name in pushed}, epoch
        if epoch is None or not self._cursors:
            return _READ_SECONDS / 2
        for cluster, message in self._bus.receive(epoch, self._cursors, _READ_SECONDS):
            self.controllers.received(cluster, message)
        if time.monotonic() - self._trimmed_at > _TRIM_SECONDS:
            self._bus.trim(self._cursors)
            self._trimmed_at = time.monotonic()
        return 0
