"""Lists of a whole cluster that waiting jobs share, since each is costly."""

import contextlib
import threading
import time
from collections.abc import Callable
from dataclasses import replace

from cluster_adapters.capacity.autoscaler_activity import Activity
from cluster_adapters.capacity.bookings import BOOKINGS, Survey
from cluster_adapters.capacity.node_pools import read_node_pools
from cluster_adapters.capacity.refusals import ScaleUps
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import ForbiddenError, NotFoundError
from cluster_adapters.kube.objects import Obj
from cluster_adapters.kube.resources import (
    EVENTS,
    NODE_CLAIMS,
    NODES,
    POD_TEMPLATES,
    PODS,
    PROVISIONING_REQUESTS,
    Resource,
)
from workers.capacity.recent_passes import RecentPasses
from workers.capacity.recent_templates import RecentTemplates

_GOOD_FOR = 2.0
_ACTIVITY_GOOD_FOR = 10.0
_POD_EVENTS = replace(
    EVENTS, field_selector="involvedObject.kind=Pod,source!=kubelet,source!=default-scheduler"
)
# Events of NodeClaims and NodePools, which have no namespace, are kept in `default`.
_KARPENTERS_WARNINGS = replace(
    EVENTS, field_selector=f"type=Warning,involvedObject.apiVersion={NODE_CLAIMS.api_version}"
)


class Surveyor:
    """Keeps one cluster's last lists, so that waiting jobs share them."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self.passes = RecentPasses(clock)
        self.templates = RecentTemplates()
        self._last: Survey | None = None
        self._began_at = self._ended_at = self._outdated_at = -float("inf")
        self._activity, self._activity_at = Activity(()), -float("inf")
        self._scale_ups: dict[str, tuple[float, ScaleUps]] = {}
        self._karpenter: tuple[list[Obj], list[Obj], list[Obj] | None] = [], [], None
        self._karpenter_at = -float("inf")
        self._lock = threading.Lock()

    def recent(self, cluster: KubeApi) -> Survey:
        """Good enough for a refusal, which is looked at again."""
        with self._lock:
            current = self._began_at > self._outdated_at
            if self._last and current and self._clock() - self._ended_at < _GOOD_FOR:
                return self._last
            return self._survey(cluster)

    def fresh(self, cluster: KubeApi) -> Survey:
        """One that began after this call did."""
        asked_at = self._clock()
        with self._lock:
            return self._last if self._last and self._began_at > asked_at else self._survey(cluster)

    def activity(self, cluster: KubeApi) -> Activity:
        with self._lock:
            if self._clock() - self._activity_at >= _ACTIVITY_GOOD_FOR:
                self._activity = Activity(cluster.list(PROVISIONING_REQUESTS))
                self._activity_at = self._clock()
            return self._activity

    def scale_ups(self, cluster: KubeApi, namespace: str) -> ScaleUps:
        """One list for a namespace and three for the cluster, however many jobs wait."""
        with self._lock:
            since = self._clock() - _GOOD_FOR
            self._scale_ups = {ns: kept for ns, kept in self._scale_ups.items() if kept[0] > since}
            if namespace not in self._scale_ups:
                events = _if_allowed(cluster, _POD_EVENTS, namespace)
                if self._karpenter_at <= since:
                    # Claims first: one is deleted only after its Event, so no error is missed.
                    claims = _if_allowed(cluster, NODE_CLAIMS)
                    warned = _if_allowed(cluster, _KARPENTERS_WARNINGS, "default")
                    self._karpenter = claims, warned, read_node_pools(cluster)
                    self._karpenter_at = self._clock()
                claims, warned, pools = self._karpenter
                found = ScaleUps([*events, *warned], claims, pools)
                self._scale_ups[namespace] = self._clock(), found
            return self._scale_ups[namespace][1]

    def room_came_free(self) -> None:
        self._outdated_at = self._clock()

    def _survey(self, cluster: KubeApi) -> Survey:
        began_at = self._clock()
        # Bookings first: one goes only after its pods have come, so a gang is never missed.
        bookings = cluster.list(POD_TEMPLATES, "", BOOKINGS)
        self._last = Survey(bookings, cluster.list(NODES), cluster.list(PODS))
        self._began_at, self._ended_at = began_at, self._clock()
        return self._last


def _if_allowed(cluster: KubeApi, resource: Resource, namespace: str = "") -> list[Obj]:
    """A race goes on without them, and only its refusals go unexplained."""
    with contextlib.suppress(NotFoundError, ForbiddenError):
        return cluster.list(resource, namespace)
    return []
