"""The manager's Workloads. Those that are closed or in a backlog are kept as text."""

import functools
import math
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import orjson
from pydantic import ValidationError

from cluster_adapters.kube.objects import Key, Obj, is_deleting, key_of, labels_of, parse_time
from cluster_adapters.names import FINALIZER
from dispatcher.api.queues import GlobalQueueSpec
from dispatcher.api.workload import Workload
from dispatcher.cache.job_cache import CacheFactory
from dispatcher.cache.packing import pack, unpack
from dispatcher.core.history.trace import last_queued_at
from dispatcher.core.scheduler.quota.requests import Rank
from dispatcher.core.scheduler.reservations import rank_of

# The fields in which Workloads that are alike may differ.
_OWN_SPEC = ("submittedAt", "submitOrder", "jobDigest", "companions", "companionFingerprints")
_OWN_STATUS = ("message", "steps", "startEstimate", "conditions")

_samples = weakref.WeakValueDictionary[bytes, Workload]()


@dataclass(slots=True, eq=False)
class CachedWorkload:
    key: Key
    uid: str
    job_name: str
    submitted_at: float
    submit_order: int
    like: Workload
    """Itself or, if it is packed, one that has the same namespace, labels, needs and state.

    Closed ones have only their namespace in common.
    """
    packed: bytes = b""
    queued_at: float = 0.0
    """Of one in the backlog."""
    finished_at: float = math.inf
    """Of a closed one that is packed."""

    @property
    def in_backlog(self) -> bool:
        return bool(self.packed) and self.like.status.result is None

    def read(self) -> Workload | None:
        return _parsed(self) if self.packed else self.like

    def rank(self, queue: GlobalQueueSpec) -> Rank:
        if not self.packed:
            return rank_of(self.like, queue)
        return Rank(-self.like.spec.priority, self.submitted_at, self.submit_order, self.uid)


def cached_workload(obj: Obj) -> CachedWorkload:
    spec, status = obj["spec"], obj.get("status") or {}
    closed = "result" in status and FINALIZER not in obj["metadata"].get("finalizers", ())
    if not (closed or _is_backlog(status)) or is_deleting(obj):
        workload = Workload.model_validate(obj)
        name = workload.spec.job_ref.name
        return CachedWorkload(workload.key, workload.uid, name, *workload.submission, workload)
    key, job, submitted_at = key_of(obj), spec["jobRef"], parse_time(spec["submittedAt"])
    likeness = key[0].encode() if closed else _likeness(obj)
    if (sample := _samples.get(likeness)) is None:
        sample = _samples[likeness] = Workload.model_validate(obj)
    return CachedWorkload(
        (sample.metadata.namespace, key[1]),
        obj["metadata"]["uid"],
        job["name"],
        submitted_at,
        spec.get("submitOrder", 0),
        sample,
        pack(orjson.dumps(obj)),
        0.0 if closed else last_queued_at(status.get("steps"), submitted_at),
        parse_time(status["result"]["finishedAt"]) if closed else math.inf,
    )


def _likeness(obj: Obj) -> bytes:
    spec, job = obj["spec"], obj["spec"]["jobRef"]
    shared_spec = spec | dict.fromkeys(_OWN_SPEC) | {"jobRef": (job["apiVersion"], job["kind"])}
    shared_status = obj["status"] | dict.fromkeys(_OWN_STATUS)
    return orjson.dumps(
        [key_of(obj)[0], labels_of(obj), shared_spec, shared_status], option=orjson.OPT_SORT_KEYS
    )


def _is_backlog(status: Obj) -> bool:
    """It has been told to wait, and has never had any quota."""
    has_begun = any(map(status.get, ("attempt", "clusters", "preemption", "requeueAt", "result")))
    return bool(status.get("reason")) and not has_begun


@functools.lru_cache(maxsize=16)
def _parsed(cached: CachedWorkload) -> Workload | None:
    try:
        return Workload.model_validate(unpack(cached.packed))
    except ValidationError:
        import structlog

        log = structlog.get_logger()
        log.warning("ignoring an unreadable Workload", namespace=cached.key[0], name=cached.key[1])
        return None


class WorkloadCache:
    def __init__(self, cache: CacheFactory) -> None:
        self._cache = cache(Workload.resource, cached_workload)

    def get(self, namespace: str, name: str) -> Workload | None:
        cached = self._cache.get(namespace, name)
        return cached.read() if cached else None

    def entry(self, key: Key) -> CachedWorkload | None:
        return self._cache.get(*key)

    def remember(self, obj: Obj) -> None:
        self._cache.remember(obj)

    def entries(self) -> list[CachedWorkload]:
        return self._cache.values()

    def values(self) -> list[Workload]:
        """Parses the whole backlog, so the controllers never call it."""
        return [workload for each in self.entries() if (workload := each.read())]

    def outside_backlog(self, since: float = 0.0) -> Iterator[Workload]:
        """Every one that has had quota, unless it is closed and ended earlier. It parses those."""
        wanted = (e for e in self.entries() if not e.in_backlog and e.finished_at >= since)
        return filter(None, (each.read() for each in wanted))

    def under_way(self) -> list[Workload]:
        """Among them is every one that has had quota and is not closed."""
        return [each.like for each in self.entries() if not each.packed]

    def alike(self) -> list[list[CachedWorkload]]:
        """Every Workload, together with those that share its `like`."""
        found: dict[int, list[CachedWorkload]] = {}
        for each in self.entries():
            found.setdefault(id(each.like), []).append(each)
        return list(found.values())

    def where(self, holds: Callable[[Workload], bool]) -> Iterator[CachedWorkload]:
        """`holds` is asked once for all that are alike."""
        verdicts: dict[int, bool] = {}
        for each in self.entries():
            if (verdict := verdicts.get(id(each.like))) is None:
                verdict = verdicts[id(each.like)] = holds(each.like)
            if verdict:
                yield each
