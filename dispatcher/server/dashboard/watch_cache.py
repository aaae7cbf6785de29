"""The watches behind the pages. They run only for as long as someone looks."""

import contextlib
import itertools
import threading
import time
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.objects import Obj
from cluster_adapters.kube.resources import Resource
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import (
    Cohort,
    GlobalQueue,
    LocalQueue,
    ResourceFlavor,
    WorkloadPriorityClass,
)
from dispatcher.api.workload import Workload
from dispatcher.client.access import Right
from dispatcher.client.manager import Manager
from dispatcher.client.workload_list import MANY, WorkloadList
from dispatcher.server.dashboard.access_scope import EVERYWHERE, AccessScope, to_list
from dispatcher.server.dashboard.rows import outline_of, row_of
from dispatcher.server.dashboard.viewer_snapshot import ViewerSnapshot

T = TypeVar("T")
Allows = Callable[[Right], bool]

IDLE_SECONDS = 600.0
_PULSE_SECONDS = 3.0
_RIGHTS_SECONDS = 60.0
_FIRST_PAGE_SECONDS = 3.0


class KindCache(Generic[T]):
    """One kind, from one watch or from one for each namespace that it may list."""

    def __init__(
        self,
        resource: Resource,
        parse: Callable[[Obj], T],
        namespace_of: Callable[[T], str] = lambda _: EVERYWHERE,
        order: Callable[[T], Any] | None = None,
    ) -> None:
        self.resource = resource
        self.watches: dict[str, Informer[T]] | None = None
        """None until the rights have been checked."""
        self.outlines: list[T] | None = None
        """They stand in for the items until those are loaded."""
        self._namespaces: Sequence[str] | None = None
        self._parse = parse
        self._namespace_of = namespace_of
        self._order = order
        self._changes = itertools.count(1)
        self._version = 0
        self._sorted: tuple[int, list[T]] = (0, [])

    def outline(self, outlines: list[T], namespaces: Sequence[str]) -> None:
        self._namespaces = namespaces
        self.outlines = sorted(outlines, key=self._order) if self._order else outlines

    def cover(self, client: KubeClient, namespaces: Sequence[str]) -> None:
        old, self._namespaces = self.watches or {}, namespaces
        self.watches = {
            name: old.get(name)
            or Informer(client, self.resource, self._parse, self._changed, namespace=name).start()
            for name in namespaces
        }
        for name in old.keys() - self.watches.keys():
            old[name].stop()
        self._changed()

    def close(self) -> None:
        """Lets go of the items at once, and not only when the collector finds the cycle."""
        watches, self.watches, self._sorted, self.outlines = self.watches, None, (0, []), None
        for each in (watches or {}).values():
            each.stop()

    @property
    def loaded(self) -> bool:
        watches = self.watches
        return watches is not None and all(each.synced.is_set() for each in watches.values())

    @property
    def failure(self) -> str | None:
        failures = (each.failure for each in (self.watches or {}).values())
        # With the right to list but not to watch, an informer keeps current by listing.
        return next((str(f) for f in failures if f and not isinstance(f, ForbiddenError)), None)

    def seen_by(self, allows: Allows, limited: set[str]) -> list[T]:
        """Adds the kind to `limited` unless that is all there is."""
        covered, unrestricted = self._namespaces, allows(to_list(self.resource))
        if not unrestricted or (covered is not None and EVERYWHERE not in covered):
            limited.add(self.resource.kind)
        items = self._items()
        if unrestricted:
            return items
        namespaces = set(map(self._namespace_of, items)) - {EVERYWHERE}
        permitted = {name for name in namespaces if allows(to_list(self.resource, name))}
        return [item for item in items if self._namespace_of(item) in permitted]

    def _items(self) -> list[T]:
        if self.loaded:
            self.outlines = None
        if (outlines := self.outlines) is not None:
            return outlines
        version, (sorted_at, items) = self._version, self._sorted
        if sorted_at != version:
            items = [item for each in (self.watches or {}).values() for item in each.values()]
            if self._order:
                items.sort(key=self._order)
            self._sorted = version, items
        return items

    def _changed(self, *_: object) -> None:
        self._version = next(self._changes)


class WatchCache:
    """Starts when it is made, and calls `on_idle` when it stops for lack of visitors."""

    def __init__(
        self,
        manager: Manager,
        namespaces: Sequence[str],
        idle_seconds: float,
        on_idle: Callable[[], None],
    ) -> None:
        self.visited_at = self.began_at = time.monotonic()
        self._has_answered = threading.Event()
        self._manager = manager
        self._namespaces = namespaces
        self._idle_seconds = idle_seconds
        self._on_idle = on_idle
        self._outage: str | None = None
        self._failure: str | None = None
        self._clusters = KindCache(WorkerCluster.resource, WorkerCluster.model_validate)
        self._queues = KindCache(GlobalQueue.resource, GlobalQueue.model_validate)
        self._cohorts = KindCache(Cohort.resource, Cohort.model_validate)
        self._flavors = KindCache(ResourceFlavor.resource, ResourceFlavor.model_validate)
        self._priorities = KindCache(
            WorkloadPriorityClass.resource, WorkloadPriorityClass.model_validate
        )
        self._local_queues = KindCache(
            LocalQueue.resource, LocalQueue.model_validate, lambda d: d.key[0]
        )
        self._rows = KindCache(
            Workload.resource,
            lambda obj: row_of(Workload.model_validate(obj)),
            lambda row: row.namespace,
            lambda row: (-row.submitted_at, -row.submit_order, row.workload),
        )
        small = (self._clusters, self._queues, self._cohorts, self._flavors, self._local_queues)
        self._kind_caches: tuple[KindCache[Any], ...] = (*small, self._priorities, self._rows)
        threading.Thread(target=self._run, name="dashboard", daemon=True).start()

    @property
    def loading(self) -> list[str]:
        return [cache.resource.kind for cache in self._kind_caches if not cache.loaded]

    @property
    def can_answer(self) -> bool:
        return self.loading in ([], [Workload.resource.kind] * (self._rows.outlines is not None))

    @property
    def failure(self) -> str | None:
        """Why what it holds may be out of date."""
        return self._failure or next(filter(None, (s.failure for s in self._kind_caches)), None)

    def visible(self, allows: Allows) -> ViewerSnapshot:
        limited: set[str] = set()
        outlined = self._rows.outlines is not None and not self._rows.loaded
        rows = self._rows.seen_by(allows, limited)
        if self.can_answer:
            self._has_answered.set()
        return ViewerSnapshot(
            outlined=rows[0].size is None if rows else outlined,
            now=time.time(),
            rows=rows,
            clusters=self._clusters.seen_by(allows, limited),
            queues={queue.name: queue for queue in self._queues.seen_by(allows, limited)},
            cohorts=self._cohorts.seen_by(allows, limited),
            local_queues={each.key: each for each in self._local_queues.seen_by(allows, limited)},
            flavors={flavor.name: flavor for flavor in self._flavors.seen_by(allows, limited)},
            priorities={c.name: c.value for c in self._priorities.seen_by(allows, limited)},
            limited=frozenset(limited),
            outage=self._outage,
        )

    def _run(self) -> None:
        rights_due = 0.0
        try:
            while time.monotonic() - self.visited_at < self._idle_seconds:
                try:
                    self._read_lease()
                    if time.monotonic() >= rights_due:
                        self._follow_rights()
                        rights_due = time.monotonic() + _RIGHTS_SECONDS
                    self._failure = None
                except ExplainedError as error:
                    self._failure = str(error)
                time.sleep(min(_PULSE_SECONDS, self._idle_seconds))
        finally:
            self._on_idle()
            for kind_cache in self._kind_caches:
                kind_cache.close()

    def _read_lease(self) -> None:
        """This also notices a manager that has gone silent, long before a watch would."""
        with contextlib.suppress(ForbiddenError):
            self._outage = self._manager.service_problem()

    def _follow_rights(self) -> None:
        scope = AccessScope(self._manager.client, self._namespaces)
        for kind_cache in self._kind_caches:
            namespaces = scope.of(kind_cache.resource)
            if kind_cache is self._rows and kind_cache.watches is None:
                self._outline(namespaces)
            kind_cache.cover(self._manager.client, namespaces)

    def _outline(self, namespaces: Sequence[str]) -> None:
        """Reading many Workloads takes seconds, and would hold up the first page too."""
        lists = [WorkloadList(self._manager.client, namespace) for namespace in namespaces]
        with contextlib.suppress(ExplainedError):
            if sum(each.count for each in lists) > MANY:
                summaries = (summary for each in lists for summary in each.columns())
                self._rows.outline(list(map(outline_of, summaries)), namespaces)
                self._has_answered.wait(_FIRST_PAGE_SECONDS)
