"""What a worker does with a capacity provider. `cluster_adapters.capacity` has the pure half."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence
from typing import Any

from cluster_adapters.capacity.provisioning import Answer, leading_index
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import ConflictError
from cluster_adapters.kube.objects import Obj, is_deleting, key_of
from cluster_adapters.kube.resources import Resource
from cluster_adapters.pods.pod_trouble import Trouble
from workers.capacity.surveys import Surveyor
from workers.protocol.assignment import Watched
from workers.protocol.messages import Order, Report, Resize

NEVER_MADE = ""
"""In place of the UID of a template for which a shared one stands."""


class Capacity(ABC):
    """The room that one order asks of one cluster.

    `previous` is the last report on the same request, and what it remembers saves reads.
    """

    def __init__(
        self,
        order: Order,
        cluster: KubeApi,
        previous: Report | None,
        surveyor: Surveyor,
        now: float = 0.0,
    ) -> None:
        self._order, self._owner = order, order.owner
        self._previous, self._now = previous, now
        self._cluster, self._surveyor = cluster, surveyor
        self._requested = order.requested or bool(previous and previous.requested)
        self._likely_absent = previous is None and not self._requested
        self._uids = dict(previous.uids) if previous else {}
        self._expired: list[int] = []
        self._pools: list[str] = []

    @abstractmethod
    def ensure(self, check_job_can_land: Callable[[], None]) -> Answer:
        """Asks for the room unless it has been asked for, and returns the answer so far."""

    @abstractmethod
    def ensure_growth(self, *, requested: bool) -> Answer:
        """The same for a running job's further pods. With `requested`, it was asked for before."""

    @abstractmethod
    def is_booked(self) -> bool:
        """Whether room that was provisioned is still set aside for the job."""

    def seen_provisioned(self, watched: Watched) -> Answer | None:
        """The answer, if a watch has seen all of it provisioned."""
        return None

    def hand_over(self) -> Trouble | None:
        """Readies the room for the copy's pods. Returns why the copy may not start yet."""
        return None

    def hand_over_growth(self, resize: Resize) -> bool:
        """The same for the last of a running job's growths. True if the copy may grow."""
        return True

    def follow_pods(self, pods: Callable[[], Sequence[Obj]]) -> Trouble | None:
        """Called whenever the copy has started. Tells if its pods will not get their room."""
        return None

    def report_fields(self) -> dict[str, Any]:
        requests = self._order.requests
        return {
            "requested": self._requested,
            "pods_requested": sum(p["count"] for each in requests for p in each["spec"]["podSets"]),
            "uids": self._uids,
            "expired": self._expired,
            "pools": self._pools,
        }

    def release(self) -> None:
        for resource in self._order.provider.resources:
            self._release(resource)

    def release_growths(self, count: int) -> None:
        """The first `count` only, since this order may be too old to know of later ones."""
        self.release_indexes(range(self._order.pod_sets, self._order.pod_sets + count))

    def release_indexes(self, indexes: Collection[int]) -> None:
        """Deletes what was made for these pod sets, flavors or growths."""
        for resource in self._order.provider.resources if indexes else ():
            for obj in self._cluster.list(resource, self._owner.namespace, self._owner.selector):
                if leading_index(key_of(obj)[1]) in indexes and not is_deleting(obj):
                    self._cluster.delete(resource, obj)

    def _release(self, resource: Resource) -> None:
        for index in range(self._order.pod_sets):
            self._delete(resource, self._owner.object_name(index))

    def _delete(self, resource: Resource, name: str) -> None:
        namespace = self._owner.namespace
        if (uid := self._uids.pop(uid_key(resource, name), None)) == NEVER_MADE:
            return
        if uid:
            with contextlib.suppress(ConflictError):
                metadata = {"namespace": namespace, "name": name, "uid": uid}
                self._cluster.delete(resource, {"metadata": metadata})
                return
        obj = self._cluster.get(resource, namespace, name)
        if obj and self._owner.owns(obj) and not is_deleting(obj):
            self._cluster.delete(resource, obj)


def uid_key(resource: Resource, name: str) -> str:
    return f"{resource.kind}/{name.rpartition('-')[2]}"
