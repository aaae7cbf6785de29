"""Lets a new leader serve before it has read the backlog, or from a standby's caches.

Quota needs every Workload that holds some, and a selector reads those first. The queues' order
needs the shapes in the backlog, and the jobs that the last leader had not dealt with.
"""

import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

import structlog

from cluster_adapters import names
from cluster_adapters.backoff import Backoff
from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient, Params
from cluster_adapters.kube.errors import ApiError, KubeError
from cluster_adapters.kube.objects import Key, Obj, key_of, labels_of
from cluster_adapters.kube.resources import JOBS
from dispatcher.api.workload import Workload
from dispatcher.cache.job_cache import workload_key
from dispatcher.controllers.groups import depends_on_others
from dispatcher.core.jobs.intake import queue_names
from dispatcher.leader.backlog_watches import BacklogWatches
from dispatcher.leader.wiring import Controllers

log = structlog.get_logger()

# The first also selects those that have no status yet.
_HAS_HAD_QUOTA = "status.attempt!=0"
_MAY_HOLD_QUOTA = f"{_HAS_HAD_QUOTA},status.phase!=Succeeded,status.phase!=Failed"
_BACKLOG = "status.attempt=0,status.phase!=Failed"

_PAGE_SIZE = 2000
_SAMPLE_SIZE = 100
_MOST_SAMPLINGS = 50
_MOST_SHAPES = 500
_MOST_NEWCOMERS = 500
_READERS = 4
_POLL_SECONDS = 0.1


class Takeover:
    def __init__(
        self,
        manager: KubeClient,
        watches: BacklogWatches,
        controllers: Controllers,
        stopped: threading.Event,
        *,
        warm: bool,
        jobs_version: str,
    ) -> None:
        """`warm` watches began before this term. `jobs_version` is from the last leader's Lease."""
        self._manager = manager
        self._watches = watches
        self._controllers = controllers
        self._caches = controllers.caches
        self._stopped = stopped
        self._warm = warm
        self._jobs_version = jobs_version
        self._not_older: Params = {}
        self._newcomers: dict[Key, str] = {}
        """The Workloads that have no status, each with its job's name."""
        self._finished: set[Key] = set()

    def read_holders(self) -> list[Key] | None:
        """Returns the keys for `Controllers.begin`, once the caches have all that holds quota."""
        selector = _MAY_HOLD_QUOTA if self._watches.workloads.synced.is_set() else _HAS_HAD_QUOTA
        backoff = Backoff(first=0.2, most=10.0)
        while (self._warm or not self._watches.synced) and not self._stopped.is_set():
            try:
                return self._read_holders(selector)
            except KubeError as error:
                log.warning("reading every Workload before serving any", error=str(error))
            if self._warm:
                selector = ""
                self._stopped.wait(backoff.next())
            else:
                self._wait(lambda: self._watches.synced)
        return None

    def read_backlog(self) -> None:
        """Serves new jobs meanwhile, where no unread job could go before them."""
        try:
            samples = self._sample_backlog()
            while not (self._watches.synced or self._stopped.is_set()):
                self._controllers.take_in(self._read_newcomers())
                self._controllers.admissions.note_unread(samples)
        except (ExplainedError, ValueError) as error:
            log.info("no quota is granted until the backlog has been read", reason=str(error))
            self._controllers.admissions.note_unread(None)
        self._wait(lambda: self._watches.synced)
        if not self._stopped.is_set():
            self._controllers.take_in()

    def _read_holders(self, selector: str) -> list[Key] | None:
        self._not_older = self._present_version() if selector else {}
        listed, version = set(), 0
        for page in self._pages({"fieldSelector": selector}):
            version = int(page["metadata"]["resourceVersion"])
            for obj in page["items"]:
                listed.add(key_of(obj))
                self._watches.workloads.remember(obj)

        def is_outdated(workload: Workload) -> bool:
            unlisted = workload.key not in listed and workload.status.attempt > 0
            older = int(workload.metadata.resource_version) <= version
            return unlisted and older and workload.status.result is None

        # The watch has yet to tell of their end.
        self._wait(lambda: not any(map(is_outdated, self._caches.workloads.under_way())))
        if self._watches.synced:
            return None
        unclosed = [w for w in self._caches.workloads.under_way() if not w.closed]
        self._newcomers = {w.key: w.spec.job_ref.name for w in unclosed if not w.status.reason}
        holders = {w.key: w.spec.job_ref.name for w in unclosed if w.status.attempt}
        self._read_each(self._read_job, holders)
        return list(holders)

    def _present_version(self) -> Params:
        """Asks for a consistent read that the API server's cache can answer, with any etcd.

        Where etcd has to answer a selector, every Workload is decoded for it.
        """
        version = next(self._pages({"limit": 1}))["metadata"]["resourceVersion"]
        not_older = {"resourceVersion": version, "resourceVersionMatch": "NotOlderThan"}
        for _ in range(3):
            try:
                next(self._pages({"limit": 1, **not_older}))
            except ApiError as error:
                # The cache has not come that far.
                if error.code != 504:
                    raise
            else:
                return not_older
        return {}

    def _pages(self, params: Params) -> Iterator[Obj]:
        position = self._not_older
        while True:
            query = {"limit": _PAGE_SIZE, **position, **params}
            yield (page := self._manager.call("GET", Workload.resource.path(), params=query))
            if not (token := page["metadata"].get("continue")):
                return
            position = {"continue": token}

    def _sample_backlog(self) -> list[Workload]:
        """One Workload of each shape."""
        if not self._jobs_version.isdecimal():
            raise ExplainedError("the last leader did not say which jobs it had seen")
        samples: dict[str, Workload] = {}
        for _ in range(_MOST_SAMPLINGS):
            others = f"{names.SHAPE_LABEL} notin ({','.join(samples)})" if samples else ""
            query: Params = {"fieldSelector": _BACKLOG, "labelSelector": others}
            page = next(self._pages({"limit": _SAMPLE_SIZE, **query}))
            for obj in page["items"]:
                if not (shape := labels_of(obj).get(names.SHAPE_LABEL)):
                    raise ExplainedError("an earlier release has queued some of it")
                samples[shape] = samples.get(shape) or Workload.model_validate(obj)
            if not page["metadata"].get("continue"):
                return list(samples.values())
            if len(samples) > _MOST_SHAPES:
                break
        raise ExplainedError("its jobs have too many shapes")

    def _read_newcomers(self) -> list[Key]:
        """The jobs that have come or changed, up to some moment. It takes a second."""
        found, self._newcomers = self._newcomers, {}
        for event in self._manager.watch(JOBS, "", "", self._jobs_version, 1):
            job = event["object"]
            self._jobs_version = job["metadata"]["resourceVersion"]
            if event["type"] in ("ADDED", "MODIFIED") and queue_names(job):
                found[workload_key(job)] = job["metadata"]["name"]
        served = self._caches.served or frozenset()
        for other in self._caches.jobs.entries(without=JOBS):
            if other.key not in served and other.key not in self._finished:
                if other.kind.read(other.read()).outcome:
                    self._finished.add(other.key)
                else:
                    found[other.key] = other.name
        found = {key: name for key, name in found.items() if key not in served}
        if len(found) > _MOST_NEWCOMERS:
            raise ExplainedError("too many jobs have come meanwhile")
        self._read_each(self._read_job, found)
        self._read_each(self._read_workload, found)
        jobs = filter(None, map(self._caches.jobs.job_of, found))
        if any(depends_on_others(job) and not kind.read(job).outcome for kind, job in jobs):
            raise ExplainedError("a new job belongs to a group, or waits for another job")
        return list(found)

    def _read_job(self, key: Key, name: str) -> None:
        if not self._caches.jobs.job_of(key) and (job := self._manager.get(JOBS, key[0], name)):
            self._watches.jobs.remember(job)

    def _read_workload(self, key: Key, _: str) -> None:
        if workload := self._manager.get(Workload.resource, *key):
            self._watches.workloads.remember(workload)

    def _read_each(self, read: Callable[[Key, str], None], jobs: Mapping[Key, str]) -> None:
        pool = ThreadPoolExecutor(_READERS)
        try:
            list(pool.map(read, jobs, jobs.values()))
        finally:
            pool.shutdown(cancel_futures=True)

    def _wait(self, holds: Callable[[], bool]) -> None:
        while not (holds() or self._stopped.wait(_POLL_SECONDS)):
            pass
