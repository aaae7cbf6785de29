"""Finding one job, by its name."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kinds.base import JobKind, Outcome
from cluster_adapters.kinds.registry import KINDS, kind_for
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import Obj, key_of
from dispatcher.api.errors import InvalidInputError, NotFoundError
from dispatcher.api.workload import Workload, WorkloadStatus
from dispatcher.cache.job_cache import is_addressed, workload_key
from dispatcher.client.manager import Manager
from dispatcher.client.waiting import eventually
from dispatcher.client.workload_list import WorkloadList

# A job that was submitted a moment ago is about to get its Workload.
WORKLOAD_SECONDS = 3.0


class NoSuchJobError(NotFoundError):
    """The manager has none of that name now."""


@dataclass(frozen=True, eq=False)
class NamedJob:
    kind: JobKind
    job: Obj
    workload: Workload | None

    @property
    def name(self) -> str:
        return key_of(self.job)[1]

    @property
    def outcome(self) -> Outcome | None:
        return self.kind.read(self.job).outcome

    @property
    def status(self) -> WorkloadStatus:
        return self.workload.status if self.workload else WorkloadStatus()

    def require_workload(self) -> Workload:
        if self.workload is None:
            outcome = self.outcome
            state = f"is over ({outcome.reason})" if outcome else "has no Workload yet"
            advice = "" if outcome else " `roadstead doctor` shows whether a dispatcher runs."
            raise ExplainedError(f"{self.name} {state}.{advice}")
        return self.workload


def find_job(manager: Manager, namespace: str, name: str) -> NamedJob:
    """The job that has this name now, never an earlier one. KIND/NAME chooses among kinds."""
    manager.require_installed()
    found, bare = list(jobs_named(manager, namespace, name)), name.rpartition("/")[2]
    if not found:
        _refuse_workload_without_job(manager, namespace, bare)
        raise NoSuchJobError(
            f"Roadstead has no job {name} in namespace {namespace}. "
            "See `roadstead get workloads -A`, and choose the namespace with -n."
        )
    kind, job = newest(found, namespace, name)
    return NamedJob(kind, job, _workload_of(manager, kind, job))


def newest(found: Sequence[tuple[JobKind, Obj]], namespace: str, name: str) -> tuple[JobKind, Obj]:
    """Of the jobs of different kinds that have one name."""
    unfinished = [(kind, job) for kind, job in found if not kind.read(job).outcome]
    if len(unfinished) > 1:
        choices = " or ".join(f"{k.resource.full_name}/{key_of(job)[1]}" for k, job in unfinished)
        raise InvalidInputError(f"Several jobs are named {name} in {namespace}. Say {choices}.")
    return max(unfinished or found, key=lambda each: each[1]["metadata"]["creationTimestamp"])


def jobs_named(manager: Manager, namespace: str, name: str) -> Iterator[tuple[JobKind, Obj]]:
    word, _, name = name.rpartition("/")
    for kind in KINDS.values() if name else ():
        if kind.answers_to(word):
            # Few people may read every kind.
            with contextlib.suppress(ForbiddenError):
                job = kind.find(manager.client, namespace, name)
                if job and is_addressed(kind, job):
                    yield kind, job


def wait_for_history(manager: Manager, workload: Workload) -> str | None:
    """A sentence, if the history database is all that keeps the Workload from closing."""
    if workload.waits_for_history and (problem := manager.database_problem()):
        return f"Its Workload only waits for its record to be stored. {problem}"
    return None


def _refuse_workload_without_job(manager: Manager, namespace: str, name: str) -> None:
    with contextlib.suppress(ForbiddenError):
        listed = WorkloadList(manager.client, namespace)
        for workload, _ in listed.read([each for each in listed.summaries if each.job == name]):
            ref, status = workload.spec.job_ref, workload.status
            if kind_for(ref.api_version, ref.kind) is None:
                raise ExplainedError(
                    f"{name} is a {ref.kind} ({ref.api_version}), for which this command has no "
                    f"adapter. Install the kind's package here. Its Workload is {status.phase} "
                    f"({status.reason}): {status.message}"
                )
            if waiting := wait_for_history(manager, workload):
                raise ExplainedError(f"{name} has been deleted, and has stopped. {waiting}")


def _workload_of(manager: Manager, kind: JobKind, job: Obj) -> Workload | None:
    namespace, name = workload_key(job)
    if not kind.read(job).outcome:
        eventually(lambda: manager.read(Workload, name, namespace), WORKLOAD_SECONDS)
    return manager.read(Workload, name, namespace)
