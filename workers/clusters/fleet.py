"""The clusters that one worker process serves, kept in step with the manager."""

import threading
import time
import uuid
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import structlog

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.resources import SECRETS
from workers.bus.worker_bus import WorkerBus
from workers.capacity.surveys import Surveyor
from workers.capture.capture import Capture
from workers.capture.delivery import Spool
from workers.clusters.backlog import Backlog
from workers.clusters.connection import ClusterConnection
from workers.clusters.deletion import DeletionCheck, ask_azure
from workers.clusters.observer import Connection, Observer
from workers.protocol.messages import Order, Report
from workers.protocol.registry import WORKER_CLUSTERS, Registration
from workers.protocol.spans import DONE, WORKER, span_of
from workers.protocol.steps import Step, trace_id
from workers.reconcile.companions import ManagerSecrets, SecretSource
from workers.reconcile.following import follow
from workers.runtime.loops import run_loop
from workers.runtime.settings import Settings
from workers.runtime.tracing import Collector, continued

log = structlog.get_logger()


class ServedCluster:
    def __init__(
        self,
        connection: Connection,
        bus: WorkerBus,
        secrets: SecretSource | None,
        collector: Collector,
        settings: Settings,
        worker_id: str,
    ) -> None:
        self._collector = collector
        self.connection = connection
        self._secrets = secrets
        self._name = connection.registration.name
        self._bus = bus
        self._surveyor = Surveyor()
        self._backlog = Backlog(settings.calls_per_cluster, self._follow_order)
        self._capture = Capture(
            self._name,
            lambda: self.connection.client(),
            Spool(settings),
            resume=lambda key: self._enqueue_from_watch(key, ""),
            observing=lambda: self._observer.is_watching(),
        )
        deletion = DeletionCheck(partial(ask_azure, endpoint=settings.azure_endpoint))
        self._observer = Observer(
            self._name,
            lambda: self.connection,
            bus,
            self._enqueue_from_watch,
            lambda key: self._enqueue_from_watch(key, ""),
            room_came_free=self._surveyor.room_came_free,
            completed=lambda probe: deletion.completed(
                probe, self.connection.registration.azure_id
            ),
            see_pod=self._capture.see,
            worker_id=worker_id,
            interval=settings.probe_seconds,
        )

    def enqueue(self, key: str, context: str) -> None:
        if self._backlog.offer(key, context):
            self._backlog.drain()

    def stop(self) -> None:
        self._backlog.close()
        self._observer.stop()
        self._capture.stop()

    def _enqueue_from_watch(self, key: str, context: str | None = None) -> None:
        # Not through Celery: a task lost with another worker would never be sent again.
        if self._backlog.offer(key, context):
            threading.Thread(target=self._backlog.drain, name=f"drain-{self._name}").start()

    def _follow_order(self, key: str, context: str | None) -> None:
        assignment = self._bus.assignment(self._name, key)
        if assignment is None or (context is None and assignment.answered_for_good):
            return
        if context is None:
            assignment = replace(assignment, watched=self._observer.answer_to)
        if isinstance(order := assignment.instruction, Order):
            assignment = replace(assignment, pod_ends=self._observer.pod_ends(order.owner))
        connection, previous = self.connection, assignment.previous
        report = follow(
            replace(assignment, logs=self._capture, is_free=self._observer.is_free),
            connection.registration,
            connection.client,
            time.time,
            self._secrets,
            self._surveyor,
        )
        for step in report.steps:
            if isinstance(order, Order) and not (previous and step in previous.steps):
                self._record_step(order, step, report, context)
        self._bus.publish(self._name, assignment.epoch, report)

    def _record_step(self, order: Order, step: Step, report: Report, context: str | None) -> None:
        if self._collector.wanted:
            self._collector.send(continued(span_of(order.key, step), context))
        (log.debug if step.outcome == DONE else log.warning)(
            str(step.act),
            workload=f"{order.owner.namespace}/{order.owner.workload_name}",
            cluster=self._name,
            trace_id=trace_id(order.key),
            finding=str(report.finding),
            detail=report.message,
        )


class BaseFleet(ABC):
    """The clusters that one process serves. A subclass finds out which they are."""

    _not_served: str

    def __init__(self) -> None:
        self.collector = Collector(WORKER)
        self._served: dict[str, ServedCluster] = {}
        self._stopped = threading.Event()
        self._lock = threading.Lock()

    @abstractmethod
    def start(self) -> None: ...

    @abstractmethod
    def unready(self) -> str | None: ...

    def stop(self) -> None:
        with self._lock:
            self._stopped.set()
            served, self._served = self._served, {}
        for cluster in served.values():
            cluster.stop()

    def names(self) -> set[str]:
        return set(self._served)

    def client(self, cluster: str) -> KubeClient:
        if served := self._served.get(cluster):
            return served.connection.client()
        raise ExplainedError(self._not_served)

    def enqueue(self, cluster: str, key: str, context: str) -> None:
        if served := self._served.get(cluster):
            served.enqueue(key, context)


class Fleet(BaseFleet):
    """While the manager is away, the last known clusters stay served."""

    _not_served = "it is no longer registered."

    def __init__(
        self,
        manager: KubeClient,
        manager_uid: str,
        bus: WorkerBus,
        settings: Settings,
        only: Collection[str],
    ) -> None:
        super().__init__()
        self._manager = manager
        self._manager_uid = manager_uid
        self._job_secrets = ManagerSecrets(manager, settings.namespace)
        self._bus = bus
        self._settings = settings
        self._only = only
        self._worker_id = uuid.uuid4().hex
        self._changed = threading.Event()
        self._registrations = Informer(
            manager, WORKER_CLUSTERS, Registration.unless_agent, lambda *_: self._changed.set()
        )
        self._secrets: Informer[dict[str, str]] = Informer(
            manager,
            SECRETS,
            lambda secret: secret.get("data") or {},
            lambda *_: self._changed.set(),
            namespace=settings.namespace,
        )

    def start(self) -> None:
        self._registrations.start()
        self._secrets.start()
        threading.Thread(target=self._follow_manager, name="fleet", daemon=True).start()

    def stop(self) -> None:
        self._registrations.stop()
        self._secrets.stop()
        super().stop()

    def unready(self) -> str | None:
        if self._registrations.synced.is_set() and self._secrets.synced.is_set():
            return None
        return "the manager's WorkerClusters and Secrets have not been read yet"

    def _follow_manager(self) -> None:
        self._registrations.synced.wait()
        self._secrets.synced.wait()
        if unknown := set(self._only) - {known.name for known in self._registrations.values()}:
            log.warning("not registered, so not served until they are", clusters=sorted(unknown))
        run_loop("fleet", self._follow_change, self._stopped, vital=True)

    def _follow_change(self) -> float:
        self._changed.clear()
        with self._lock:
            if not self._stopped.is_set():
                self._served = self._updated()
        self._changed.wait()
        return 0

    def _updated(self) -> dict[str, ServedCluster]:
        served = {
            registration.name: self._serve(registration)
            for registration in self._registrations.values()
            if not self._only or registration.name in self._only
        }
        for name in self._served.keys() - served.keys():
            log.info("no longer serving", cluster=name)
            self._served[name].stop()
            self._served[name].connection.close()
        return served

    def _serve(self, registration: Registration) -> ServedCluster:
        secret = self._secrets.get(self._settings.namespace, registration.secret_name)
        served = self._served.get(registration.name)
        held = (
            served.connection
            if served and isinstance(served.connection, ClusterConnection)
            else None
        )
        if served and held and (held.registration, held.secret_data) == (registration, secret):
            return served
        connection = ClusterConnection(
            registration, secret, self._settings.credential_plugins, self._manager_uid
        )
        connection.keep_renewed(self._manager, self._settings.namespace)
        if served is None:
            log.info("serving", cluster=registration.name)
            # Noted at once, so that an exception over another cluster does not start it twice.
            served = ServedCluster(
                connection,
                self._bus,
                self._job_secrets,
                self.collector,
                self._settings,
                self._worker_id,
            )
            self._served = self._served | {registration.name: served}
            return served
        log.info("took new credentials", cluster=registration.name)
        old, served.connection = served.connection, connection
        old.close()
        return served
