"""The dashboard as a server holds it: nothing at all, until a page is asked for."""

import threading
import time
from collections.abc import Callable, Sequence

from cluster_adapters.kube.objects import Obj
from dispatcher.api.workload import Workload
from dispatcher.client.manager import Manager
from dispatcher.server.dashboard.rows import Row
from dispatcher.server.dashboard.viewer_snapshot import ViewerSnapshot
from dispatcher.server.dashboard.watch_cache import IDLE_SECONDS, Allows, WatchCache

# The first page waits this long for something to show, since it asks again only after a second.
_FIRST_READ_SECONDS = 1.0


class Dashboard:
    def __init__(
        self, manager: Manager, namespaces: Sequence[str] = (), idle_seconds: float = IDLE_SECONDS
    ) -> None:
        """With `namespaces`, only their jobs and LocalQueues are read."""
        self.manager = manager
        self.namespaces = namespaces
        self._idle_seconds = idle_seconds
        self._cache: WatchCache | None = None
        self._lock = threading.Lock()

    def answer(self, allows: Allows, page: Callable[[ViewerSnapshot], Obj]) -> Obj:
        cache = self.visit()
        loading = cache.loading
        visible = cache.visible(allows)
        return {
            "now": visible.now,
            "loading": loading,
            "limited": sorted(visible.limited),
            "stale": cache.failure,
            "outage": visible.outage,
            "outlined": visible.outlined,
            "page": page(visible),
        }

    def visit(self) -> WatchCache:
        cache = self.start()
        while not cache.can_answer and time.monotonic() < cache.began_at + _FIRST_READ_SECONDS:
            time.sleep(_FIRST_READ_SECONDS / 50)
        return cache

    def start(self) -> WatchCache:
        with self._lock:
            if cache := self._cache:
                cache.visited_at = time.monotonic()
                return cache
            cache = WatchCache(self.manager, self.namespaces, self._idle_seconds, self._forget)
            self._cache = cache
        return cache

    def read(self, row: Row) -> Workload | None:
        """The whole record. By a list, since that is the one right that the dashboard asks for."""
        only = {"fieldSelector": f"metadata.name={row.workload}"}
        found = self.manager.client.call("GET", Workload.resource.path(row.namespace), None, only)
        return next(map(Workload.model_validate, found["items"]), None)

    def _forget(self) -> None:
        with self._lock:
            self._cache = None
