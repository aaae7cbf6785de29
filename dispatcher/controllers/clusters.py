"""Reconciles one WorkerCluster: its health, its orphans and its removal."""

import math
import threading
from collections.abc import Callable

import structlog

from cluster_adapters import names
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import Key, Obj, labels_of
from cluster_adapters.kube.resources import SECRETS
from cluster_adapters.ownership import Owner
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.workload import Workload
from dispatcher.bus.outbox import Outbox
from dispatcher.cache.caches import Caches
from dispatcher.controllers.learner import Learner
from dispatcher.core.clusters import health
from dispatcher.core.clusters.health import HealthState
from dispatcher.core.clusters.orphans import is_wanted
from dispatcher.core.state.decision_input import ClusterView
from workers.protocol.messages import GarbageCollection, Orphan, Probe

log = structlog.get_logger()

_REMOVAL_CHECK = 1.0
_CLEAN_ANNOTATION = f"{names.GROUP}/found-clean"


class ClusterController:
    def __init__(
        self,
        manager: KubeApi,
        caches: Caches,
        outbox: Outbox,
        learner: Learner,
        namespace: str,
        clock: Callable[[], float],
    ) -> None:
        self._manager = manager
        self._caches = caches
        self._outbox = outbox
        self._learner = learner
        self._namespace = namespace
        self._clock = clock
        self._health_states: dict[str, tuple[str, HealthState]] = {}
        self._orphans: dict[str, list[Orphan]] = {}
        self._lock = threading.Lock()

    def receive_probe(self, name: str, probe: Probe) -> None:
        if cluster := self._caches.clusters.get("", name):
            probe = health.as_trusted(probe, cluster)
            self._update_health(cluster, lambda state, now: health.after_probe(state, probe, now))
            self._learner.see_idle_nodes(name, probe.idle_nodes)

    def receive_orphans(self, name: str, orphans: list[Orphan]) -> None:
        self._orphans[name] = orphans

    def reconcile(self, key: Key) -> float:
        cluster = self._caches.clusters.get(*key)
        orphans = self._orphans.pop(key[1], [])
        if cluster is None:
            self._health_states.pop(key[1], None)
            return math.inf
        if not cluster.deleting and names.FINALIZER not in cluster.metadata.finalizers:
            finalizers = [*cluster.metadata.finalizers, names.FINALIZER]
            cluster = self._patch(cluster, {"finalizers": finalizers})
        if cluster.spec.drill and self._clock() >= cluster.spec.drill.expires_at:
            cluster = self._patch(cluster, {}, drill=None)
        if cluster.spec.drain_at and self._clock() >= cluster.spec.drain_at:
            cluster = self._patch(cluster, {}, cordoned=True, draining=True, drainAt=None)
            log.info("the scheduled drain has begun", cluster=cluster.name)
        state, now = self._update_health(cluster, health.after_silence), self._clock()
        if health.needs_fence(cluster, state):
            cluster = self._patch(cluster, {}, cordoned=True, fenced=True)
            log.warning("fenced, since Azure says that it has been deleted", cluster=cluster.name)
        status = health.next_status(cluster.status, state, now)
        if view := self._caches.views.get(cluster.name):
            status.conditions = health.with_closure(status.conditions, view, now)
        if learnt := self._learner.to_save(cluster, now):
            status.track_records = learnt
        if status != cluster.status:
            if status.conditions != cluster.status.conditions:
                log.info("cluster health", cluster=cluster.name, reason=state.cause.reason)
            written = self._manager.replace(cluster.resource, cluster.with_status(status), "status")
            cluster = self._remember(written)
        if learnt:
            self._learner.saved(cluster.name, learnt, now)
        if view := self._caches.views.get(cluster.name):
            self._collect_garbage(view, orphans)
        if cluster.deleting:
            self._finish_removal(cluster, state)
            return now + _REMOVAL_CHECK
        silent_at = math.inf if state.ready is None else state.received_at + health.SILENCE_SECONDS
        return min(silent_at, cluster.spec.drain_at or math.inf)

    def _update_health(
        self, cluster: WorkerCluster, change: Callable[[HealthState, float], HealthState]
    ) -> HealthState:
        with self._lock:
            now = self._clock()
            uid, state = self._health_states.get(cluster.name, ("", None))
            if state is None or uid != cluster.metadata.uid:
                state = HealthState.recorded(cluster.status, now)
            state = change(state, now)
            self._health_states[cluster.name] = cluster.metadata.uid, state
            return state

    def _collect_garbage(self, cluster: ClusterView, orphans: list[Orphan]) -> None:
        owners = dict.fromkeys(orphan.owner for orphan in orphans)
        unwanted = {owner for owner in owners if not self._is_wanted(owner, cluster)}
        if unwanted and (epoch := self._outbox.epoch):
            collection = GarbageCollection(
                cluster_uid=cluster.uid,
                orphans=[orphan for orphan in orphans if orphan.owner in unwanted],
            )
            log.info("collecting orphans", cluster=cluster.name, objects=len(collection.orphans))
            self._outbox.bus.send(epoch, cluster.name, collection, repeat=True)

    def _is_wanted(self, owner: Owner, cluster: ClusterView) -> bool:
        key, views = (owner.namespace, owner.workload_name), self._caches.views
        if is_wanted(owner, self._caches.workloads.get(*key), cluster, views):
            return True
        fresh = self._manager.get(Workload.resource, *key)
        return is_wanted(owner, Workload.model_validate(fresh) if fresh else None, cluster, views)

    def _finish_removal(self, cluster: WorkerCluster, state: HealthState) -> None:
        if names.FINALIZER not in cluster.metadata.finalizers:
            return
        in_use = any(
            not workload.closed and (lane := workload.status.lane(cluster.name)) and lane.order
            for workload in self._caches.workloads.under_way()
        )
        # What a second registration of the same cluster sees there is not its own.
        same_uid = [v for v in self._caches.views.values() if v.uid == cluster.spec.cluster_uid]
        clean = {_CLEAN_ANNOTATION: cluster.metadata.uid}
        was_clean = clean.items() <= (cluster.metadata.annotations or {}).items()
        if not was_clean and (in_use or (state.objects != 0 and len(same_uid) < 2)):
            return
        stored = cluster.spec.kubeconfig_secret_ref
        secret = self._manager.get(SECRETS, self._namespace, stored.name) if stored else None
        if secret and labels_of(secret).get(names.CLUSTER_LABEL) == cluster.name:
            # Without the Secret no worker could confirm it again.
            cluster = self._patch(cluster, {"annotations": clean})
            self._manager.delete(SECRETS, secret)
        others = [name for name in cluster.metadata.finalizers if name != names.FINALIZER]
        self._patch(cluster, {"finalizers": others})
        log.info("cluster removed", cluster=cluster.name)

    def _patch(self, cluster: WorkerCluster, metadata: Obj, **spec: object) -> WorkerCluster:
        patch = {"metadata": metadata | cluster.guard()} | ({"spec": spec} if spec else {})
        return self._remember(self._manager.patch(cluster.resource, "", cluster.name, patch))

    def _remember(self, written: Obj) -> WorkerCluster:
        self._caches.clusters.remember(written)
        return WorkerCluster.model_validate(written)
