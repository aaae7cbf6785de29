"""Watches our objects on one cluster, and says which Workloads need another look."""

import threading
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from cluster_adapters import names
from cluster_adapters.capacity import placeholders
from cluster_adapters.capacity.providers import REQUESTS, Provider
from cluster_adapters.capacity.provisioning import Answer, Progress, read_answer
from cluster_adapters.capacity.shared_templates import is_in_use, templates_of
from cluster_adapters.companions import COMPANION_RESOURCES, Followers, users_of
from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.pod.kind import Pod
from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import KubeError
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.objects import Key, Obj, is_deleting, key_of, labels_of
from cluster_adapters.kube.resources import (
    JOBS,
    POD_TEMPLATES,
    PODS,
    PROVISIONING_REQUESTS,
    Resource,
)
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.pod_trouble import (
    UNSCHEDULABLE,
    PodEnd,
    end_of,
    pod_only_state,
    trouble_of,
)
from cluster_adapters.pods.spec import is_active, is_live
from workers.capacity.room_watch import RoomWatch
from workers.clusters.job_names import JobNames
from workers.protocol.messages import MAX_DISRUPTIONS, Orphan
from workers.reconcile.addresses import ingress_of

# A watch that has died silently is noticed when it outlives this.
_WATCH_SECONDS = 20
_MAX_COPIES = 512


@dataclass(frozen=True)
class WatchedObject:
    ref: Orphan
    deleting: bool
    state: object
    """What a report could be made of; None while the object is just as we created it."""
    hides_pods: bool = False
    """It is a copy whose status does not change when one of its pods goes."""
    unschedulable: bool = False
    node: str = ""
    """That of a placeholder."""
    is_hold: bool = False
    templates: tuple[Key, ...] = ()
    """Those that a request refers to."""


@dataclass(frozen=True)
class _WatchedCompanion:
    uses: list[Orphan]
    followers: tuple[str, ...]
    ingress: str


class PodEnds:
    """How the pods that a watch has seen came to their end, since they may be gone at once."""

    def __init__(self) -> None:
        self._ends: dict[Owner, dict[str, PodEnd]] = {}
        self._lock = threading.Lock()

    def note(self, pod: Obj) -> Owner | None:
        """Returns its owner, unless the pod has not ended badly or that was known already."""
        end, owner = end_of(pod), Owner.of(pod)
        if end is None or owner is None:
            return None
        with self._lock:
            ends = self._ends[owner] = self._ends.pop(owner, {})
            known = ends.get(end.uid)
            if known and (known == end or known.disruption):
                return None
            ends[end.uid] = end
            if len(ends) > MAX_DISRUPTIONS:
                del ends[next(iter(ends))]
            if len(self._ends) > _MAX_COPIES:
                del self._ends[next(iter(self._ends))]
        return owner

    def of(self, owner: Owner) -> list[PodEnd]:
        with self._lock:
            return list(self._ends.get(owner, {}).values())


class Watches:
    """The caches prompt reads. Only capacity, a pod's end and a free name are taken on trust."""

    def __init__(
        self,
        client: KubeClient,
        installation: str,
        enqueue: Callable[[str], None],
        provider: Provider = REQUESTS,
        see_pod: Callable[[Obj], None] = lambda pod: None,
    ) -> None:
        self.client = client
        self.installation = installation
        self._enqueue = enqueue
        self._see_pod = see_pod
        self._with_live_copy: set[str] = set()
        self.pod_ends = PodEnds()
        selector = f"{names.INSTALLATION_LABEL}={installation}"
        watch = partial(Informer, client, selector=selector, watch_seconds=_WATCH_SECONDS)
        self._requests: Informer[WatchedObject] = watch(
            PROVISIONING_REQUESTS,
            _request,
            self._request_changed,
            optional=not provider.makes_requests,
        )
        self._pods: Informer[WatchedObject] = watch(PODS, self._read_pod, self._pod_changed)
        self._templates: Informer[WatchedObject] = watch(
            POD_TEMPLATES, partial(_watched, POD_TEMPLATES, None)
        )
        copies: dict[Resource, Informer[WatchedObject]] = {
            kind.resource: watch(
                kind.resource,
                partial(_copy, kind),
                self._copy_changed,
                optional=kind.resource is not JOBS,
            )
            for kind in KINDS.values()
            if kind.stored_as is not PODS
        }
        not_ours = f"{names.INSTALLATION_LABEL}!={installation}"
        self.job_names = JobNames(copies[JOBS], watch(JOBS, lambda _: True, selector=not_ours))
        self._informers: list[Informer[WatchedObject]] = [
            self._requests,
            self._templates,
            *copies.values(),
            # After the copies, so that garbage collection deletes no pod that would be replaced.
            self._pods,
        ]
        self._companions: list[Informer[_WatchedCompanion]] = [
            watch(
                resource,
                partial(_companion, resource, installation),
                self._companion_changed,
                optional=True,
            )
            for resource in COMPANION_RESOURCES
        ]
        self._ours: list[Informer[Any]] = [*self._informers, *self._companions]
        for informer in self._ours:
            informer.start()
        self.room = RoomWatch(client, _WATCH_SECONDS, books=not provider.adds_nodes)
        self._all = [*self._ours, *self.room.needed]

    def stop(self) -> None:
        self.room.stop()
        self.job_names.stop()
        for informer in self._ours:
            informer.stop()

    def synced(self) -> bool:
        return all(informer.synced.is_set() for informer in self._all)

    def failure(self) -> tuple[Resource, KubeError] | None:
        failures = ((informer.resource, informer.failure) for informer in self._all)
        return next(((resource, error) for resource, error in failures if error), None)

    def any_request_refused(self) -> bool:
        answers = (watched.state for watched in self._requests.values())
        return any(isinstance(a, Answer) and a.progress <= Progress.OUT_OF_STOCK for a in answers)

    def any_pod_unschedulable(self) -> bool:
        return any(watched.unschedulable for watched in self._pods.values())

    def answer_to(self, request: Key, uid: str) -> Answer | None:
        seen = self._requests.get(*request)
        current = seen and seen.ref.uid == uid and not seen.deleting
        return seen.state if seen and current and isinstance(seen.state, Answer) else None

    def count(self) -> int:
        return sum(len(informer.values()) for informer in self._ours)

    def undeleted(self, now: float) -> list[Orphan]:
        """Without the shared templates that are in use."""
        referred_to = {key for request in self._requests.values() for key in request.templates}
        objects = (
            each
            for informer in self._informers
            for each in informer.values()
            if informer is not self._templates
            or not is_in_use((each.ref.owner.namespace, each.ref.name), referred_to, now)
        )
        uses = (
            use for informer in self._companions for each in informer.values() for use in each.uses
        )
        return [*(watched.ref for watched in objects if not watched.deleting), *uses]

    def _read_pod(self, pod: Obj) -> WatchedObject | None:
        self._see_pod(pod)
        if owner := self.pod_ends.note(pod):
            self._enqueue(owner.workload_uid)
        found, trouble = _pod(pod), trouble_of(pod)
        stuck = trouble is not None and trouble.reason == UNSCHEDULABLE
        return found and replace(found, unschedulable=stuck)

    def _request_changed(
        self, _: Key, old: WatchedObject | None, new: WatchedObject | None
    ) -> None:
        if new is None or (old.state if old else None) != new.state:
            self._enqueue_owners(old, new)

    def _copy_changed(self, key: Key, old: WatchedObject | None, new: WatchedObject | None) -> None:
        if old:
            self._with_live_copy.discard(old.ref.owner.workload_uid)
        if new and not new.hides_pods:
            self._with_live_copy.add(new.ref.owner.workload_uid)
        if new is None or (old and old.ref != new.ref):
            self._enqueue_owners(old, new)
        else:
            self._request_changed(key, old, new)

    def _pod_changed(self, key: Key, old: WatchedObject | None, new: WatchedObject | None) -> None:
        if old and old.is_hold and not new:
            # Other jobs may have waited for their turn on its node.
            self._enqueue_owners(*(each for each in self._pods.values() if each.node == old.node))
        if (old and old.state) or (new and new.state):
            self._request_changed(key, old, new)
        # Until the copy ends, its status tells of its pods.
        elif old and not new and old.ref.owner.workload_uid not in self._with_live_copy:
            self._enqueue_owners(old)

    def _companion_changed(
        self, _: Key, old: _WatchedCompanion | None, new: _WatchedCompanion | None
    ) -> None:
        """A service reports its address, and puts back a companion that has gone."""
        if (seen := new or old) and (new is None or new.ingress != (old.ingress if old else "")):
            for uid in seen.followers:
                self._enqueue(uid)

    def _enqueue_owners(self, *objects: WatchedObject | None) -> None:
        for uid in {watched.ref.owner.workload_uid for watched in objects if watched}:
            self._enqueue(uid)


def _watched(resource: Resource, state: object, obj: Obj) -> WatchedObject | None:
    owner, metadata = Owner.of(obj) or placeholders.owner_of(obj), obj["metadata"]
    if owner is None:
        return None
    orphan = Orphan(
        kind=resource.full_name, name=metadata["name"], uid=metadata["uid"], owner=owner
    )
    return WatchedObject(orphan, is_deleting(obj), state)


def _request(obj: Obj) -> WatchedObject | None:
    answer = read_answer(obj)
    state = None if answer.progress is Progress.UNANSWERED else answer
    found = _watched(PROVISIONING_REQUESTS, state, obj)
    templates = tuple((key_of(obj)[0], name) for name in templates_of(obj))
    return found and replace(found, templates=templates)


def _copy(kind: JobKind, obj: Obj) -> WatchedObject | None:
    state = kind.read(obj)
    # Until its controller answers, a start is only the echo of our own patch. That order's report
    # is unsettled, so a copy that stays unanswered is looked at all the same.
    under_way = state.started and (state.serving or kind.has_run(obj))
    noteworthy = under_way or state.outcome or is_deleting(obj)
    found = _watched(kind.resource, (state, is_deleting(obj)) if noteworthy else None, obj)
    # A service's status does not tell when a pod that it has removed is gone.
    hides_pods = state.serving is not None or (kind.leaves_pods and state.outcome is not None)
    return found and replace(found, hides_pods=hides_pods)


def _pod(pod: Obj) -> WatchedObject | None:
    node, state = placeholders.node_of(pod), pod_only_state(pod)
    if placeholders.is_placeholder(pod):
        found = _watched(PODS, (node, is_active(pod)), pod)
        return found and replace(found, node=node, is_hold=placeholders.is_for_node(pod))
    if node and placeholders.POD_SET_LABEL in labels_of(pod):
        # The hold on its node can go.
        state = node, state
    if names.COPY_LABEL in labels_of(pod):
        copy = _copy(Pod(), pod)
        return replace(copy, state=(copy.state, state)) if copy and state else copy
    return _watched(PODS, state, pod) if is_live(pod) else None


def _companion(resource: Resource, installation: str, obj: Obj) -> _WatchedCompanion | None:
    name, uid = obj["metadata"]["name"], obj["metadata"]["uid"]
    users = users_of(obj, installation) or []
    uses = [Orphan(kind=resource.full_name, name=name, uid=uid, owner=user) for user in users]
    followers = Followers.of(obj).workload_uids
    return _WatchedCompanion(uses, followers, ingress_of(obj)) if uses else None
