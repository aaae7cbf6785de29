"""Workloads in bulk. Of many, only the columns that kubectl shows are read, being far smaller."""

import contextlib
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import Key, Obj, parse_time
from cluster_adapters.kube.resources import Resource
from cluster_adapters.names import GROUP_LABEL
from dispatcher.api.workload import Phase, Workload

MANY = 500
_READERS = 4
_HAS_RACED = "status.attempt!=,status.attempt!=0"
_NOT_OVER = f"status.phase!={Phase.SUCCEEDED},status.phase!={Phase.FAILED}"
REQUEUED = f"{_HAS_RACED},status.phase={Phase.PENDING}"
UNDER_WAY = f"{_HAS_RACED},{_NOT_OVER}"


class Summary(NamedTuple):
    """Each field is the column of that name."""

    namespace: str
    submitted: float
    order: int
    name: str
    uid: str
    job: str
    kind: str
    group: str
    user: str
    queue: str
    priority: int
    phase: str
    reason: str
    cluster: str
    attempt: int

    @classmethod
    def of(cls, workload: Workload) -> "Summary":
        spec, status = workload.spec, workload.status
        return cls(
            workload.metadata.namespace,
            *workload.submission,
            name=workload.name,
            uid=workload.uid,
            job=spec.job_ref.name,
            kind=spec.job_ref.kind,
            group=workload.metadata.labels.get(GROUP_LABEL, ""),
            user=spec.submitted_by or "",
            queue=spec.queue_name,
            priority=spec.priority,
            phase=status.phase,
            reason=status.reason,
            cluster=status.cluster_name or "",
            attempt=status.attempt,
        )

    @property
    def key(self) -> Key:
        return self.namespace, self.name


class WorkloadList:
    """Of one namespace, or of all. Nothing is read twice, and nothing until it is asked for.

    Where there are many, the API server answers from its cache, which may be a moment behind.
    """

    def __init__(self, client: KubeClient, namespace: str = "", *, in_full: bool = False) -> None:
        """With `in_full`, many are read as few are."""
        self._client, self.namespace, self._in_full = client, namespace, in_full

    def widest(self) -> "WorkloadList":
        """That of all namespaces, if the user may list those."""
        with contextlib.suppress(ForbiddenError):
            if self.namespace and (everywhere := WorkloadList(self._client)).count:
                return everywhere
        return self

    @cached_property
    def count(self) -> float:
        return self._client.count(Workload.resource, self.namespace)

    @property
    def many(self) -> bool:
        return not self._in_full and self.count > MANY

    @cached_property
    def whole(self) -> list[tuple[Workload, Obj]]:
        """Each also as it is stored."""
        return _parsed(self._client.list(Workload.resource, self.namespace))

    @cached_property
    def summaries(self) -> list[Summary]:
        return self.columns() if self.many else [Summary.of(each) for each, _ in self.whole]

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Reads the summaries meanwhile."""
        with ThreadPoolExecutor(1) as pool:
            read = pool.submit(lambda: self.summaries)
            yield
            read.result()

    def backlog(self) -> list[Summary]:
        """Those that are pending, and have never had quota."""
        found = vars(self).get("summaries") or self.columns(_NOT_OVER)
        return [each for each in found if each.phase == Phase.PENDING and not each.attempt]

    def columns(self, field_selector: str = "") -> list[Summary]:
        names, rows = self._client.table(_only(field_selector), self.namespace)
        names = [name.lower() for name in names]
        if not set(Summary._fields) <= set(names):
            # The manager's CRDs are older than this command.
            return [Summary.of(each) for each, _ in self.whole]
        defaults: Obj = {"order": 0, "priority": 0, "attempt": 0, "phase": Phase.PENDING}
        cells = [(names.index(field), defaults.get(field, "")) for field in Summary._fields]
        found = []
        for row in rows:
            values = [row[at] or default for at, default in cells]
            values[1] = parse_time(values[1])
            found.append(Summary._make(values))
        return found

    def at_least(self, field_selector: str) -> list[Workload]:
        """Of many only those that match, and otherwise all."""
        if not self.many:
            return [workload for workload, _ in self.whole]
        matching = self._client.list_cached(_only(field_selector), self.namespace)
        return list(map(Workload.model_validate, matching))

    def read(self, wanted: list[Summary]) -> list[tuple[Workload, Obj]]:
        """In that order, without any that has gone."""
        if len(wanted) > MANY or not self.many:
            by_key = {pair[0].key: pair for pair in self.whole}
            return [by_key[each.key] for each in wanted if each.key in by_key]
        with ThreadPoolExecutor(_READERS) as pool:
            return _parsed(obj for found in pool.map(self._read_one, wanted) for obj in found)

    def _read_one(self, summary: Summary) -> list[Obj]:
        """By a list, which needs no further right."""
        return self._client.list(_only(f"metadata.name={summary.name}"), summary.namespace)


def _only(field_selector: str) -> Resource:
    return replace(Workload.resource, field_selector=field_selector)


def _parsed(objects: Iterable[Obj]) -> list[tuple[Workload, Obj]]:
    return [(Workload.model_validate(obj), obj) for obj in objects]
