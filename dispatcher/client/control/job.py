"""A job as the library's users see it."""

import contextlib
import json
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cluster_adapters.errors import listed
from cluster_adapters.kinds.base import Outcome
from cluster_adapters.kinds.serving.base import ServingKind
from cluster_adapters.kube.objects import Obj, annotations_of, key_of, labels_of
from cluster_adapters.names import PARAMETERS_ANNOTATION, SUBMITTER_ANNOTATION
from dispatcher.api.errors import RoadsteadError
from dispatcher.api.history import Outcome as Stored
from dispatcher.api.history import StoredWorkload
from dispatcher.api.workload import Phase, ServingStatus, Workload
from dispatcher.client.jobs import NamedJob
from dispatcher.core.jobs.groups import index_of
from dispatcher.core.jobs.intake import Defaults, queue_names, spec_for
from dispatcher.core.workload.eviction import CANCELLED

_ORDER = ("succeeded", "failed", "cancelled", "running", "admitted", "racing", "evicting", "held")


@dataclass(frozen=True, repr=False)
class Job:
    """How a job stood when it was read."""

    name: str
    namespace: str
    kind: str
    queue: str
    phase: Phase
    reason: str = ""
    message: str = ""
    cluster: str | None = None
    priority: int | None = None
    user: str | None = None
    """Who submitted it, if that is known."""
    labels: Mapping[str, str] = field(default_factory=dict)
    index: int | None = None
    """In its group."""
    parameters: Mapping[str, str] = field(default_factory=dict)
    """Its point of a sweep."""
    manifest: Obj | None = None
    """None if only the history has it."""
    workload: Workload | None = None
    ready: bool | None = None
    """For a service: it runs as its manifest now says, and every replica is ready."""

    @property
    def serving(self) -> ServingStatus | None:
        """For a service that runs: its cluster, its replicas and its address."""
        return self.workload.status.serving if self.workload and not self.over else None

    @property
    def over(self) -> bool:
        return self.phase in (Phase.SUCCEEDED, Phase.FAILED)

    @property
    def succeeded(self) -> bool:
        return self.phase is Phase.SUCCEEDED

    @property
    def went_well(self) -> bool:
        """It has succeeded, or is a service that is ready."""
        return self.succeeded or bool(self.ready)

    @property
    def result(self) -> str:
        """Its phase in lower case, or "cancelled"."""
        cancelled = self.phase is Phase.FAILED and self.reason in (CANCELLED.reason, "Deleted")
        return "cancelled" if cancelled else self.phase.lower()

    def __repr__(self) -> str:
        where = f" on {self.cluster}" if self.cluster else ""
        why = "" if self.succeeded or self.reason in ("", self.phase) else f" ({self.reason})"
        return f"<{self.kind} {self.namespace}/{self.name}: {self.phase}{where}{why}>"

    def to_json(self) -> Obj:
        left_out = ("manifest", "workload")
        return {k: v for k, v in vars(self).items() if k not in left_out and v is not None}


class JobFailedError(RoadsteadError):
    """A job that was waited for has failed, was cancelled or is held."""

    def __init__(self, jobs: Sequence[Job]) -> None:
        super().__init__(jobs)
        self.jobs = list(jobs)
        """All that were waited for."""
        self.failed = [job for job in jobs if not job.went_well]

    def __str__(self) -> str:
        if len(self.jobs) == 1:
            return ending_of(self.jobs[0])
        names = listed([job.name for job in self.failed], 5)
        count = f"{len(self.failed)} of {len(self.jobs)} jobs did not succeed"
        return f"{count}: {names}. {ending_of(self.failed[0])}"


def job_of(found: NamedJob | StoredWorkload, outcome: Outcome | None = None) -> Job:
    """`outcome` stands in for that of a job that has gone."""
    if isinstance(found, StoredWorkload):
        return _stored(found)
    kind, job, workload = found.kind, found.job, found.workload
    status = found.status
    phase, reason, message = status.phase, status.reason, status.message
    # The Workload knows which pod and container failed, and the job does not.
    if (outcome := outcome or found.outcome) and status.result is None:
        phase = Phase.SUCCEEDED if outcome.succeeded else Phase.FAILED
        reason, message = outcome.reason, outcome.message
    namespace, name = key_of(job)
    spec = workload.spec if workload else None
    return Job(
        name=name,
        namespace=namespace,
        kind=kind.resource.kind,
        queue=spec.queue_name if spec else next(iter(queue_names(job)), ""),
        phase=phase,
        reason=reason,
        message=message,
        cluster=status.serving.cluster_name if status.serving else status.cluster_name,
        priority=spec.priority if spec else None,
        user=spec.submitted_by if spec else annotations_of(job).get(SUBMITTER_ANNOTATION),
        labels=labels_of(job),
        index=index_of(job),
        parameters=parameters_of(job),
        manifest=job,
        workload=workload,
        ready=is_ready(found) if isinstance(kind, ServingKind) else None,
    )


def is_ready(found: NamedJob) -> bool:
    """Whether it is a service whose last edit has been rolled out, with every replica ready."""
    kind, job, status = found.kind, found.job, found.status
    serving, admission = status.serving, status.admission
    if not (isinstance(kind, ServingKind) and serving and admission):
        return False
    # By the job itself, since its Workload may not know of the edit yet.
    return (
        status.phase is Phase.RUNNING
        and found.require_workload().spec.active
        and serving.rolled_out == (admission.resizes or 0)
        and admission.job_digest == spec_for(kind, job, "", Defaults()).job_digest
        and serving.replicas <= serving.ready_replicas
        # Any other kind has its counts in the digest, and may scale itself within them.
        and (not kind.has_replicas or kind.replicas(job) == serving.replicas)
    )


def parameters_of(job: Obj) -> dict[str, str]:
    with contextlib.suppress(ValueError, AttributeError, RecursionError):
        noted = json.loads(annotations_of(job).get(PARAMETERS_ANNOTATION, "{}"))
        return {name: str(value) for name, value in noted.items()}
    return {}


def ending_of(job: Job) -> str:
    """Of a job that is no longer waited for."""
    if job.succeeded:
        return f"{job.name} is Complete. It ran on {job.cluster or 'a worker cluster'}."
    if job.ready and (serving := job.serving):
        at = f", at {serving.address}" if serving.address else ""
        return f"{job.name} has {serving.readiness} replicas ready on {serving.cluster_name}{at}."
    if job.over:
        where = f" on {job.cluster}" if job.cluster else ""
        parts = [f"{job.name} Failed{where}: {job.reason}", job.message]
    else:
        why = "is held" if job.phase is Phase.HELD else f"is still {job.phase} after the timeout"
        if job.ready is False and job.phase is Phase.RUNNING:
            why = "is not rolled out and ready after the timeout"
        advice = f"See `roadstead why {job.name} -n {job.namespace}`"
        parts = [f"{job.name} {why}", job.message, advice]
    return " ".join(f"{part.rstrip('.')}." for part in parts if part)


def progress(jobs: Sequence[Job], size: int = 0) -> str:
    """Members that `size` counts and `jobs` lacks have been deleted."""
    counts = Counter(job.result for job in jobs)
    counts["deleted"] = deleted = max(size - len(jobs), 0)
    parts = [f"{counts[word]} {word}" for word in (*_ORDER, "pending", "deleted") if counts[word]]
    over = deleted + sum(job.over for job in jobs)
    return f"{over} of {counts.total()} over: {', '.join(parts)}."


def _stored(stored: StoredWorkload) -> Job:
    record, status = stored.record, stored.workload.status
    succeeded = record.outcome is Stored.SUCCEEDED or status.phase is Phase.SUCCEEDED
    # One that is still stopping has been deleted, so it cannot end otherwise.
    cause = (status.reason, status.message) if status.result else ("Deleted", "The job is gone.")
    return Job(
        name=record.name,
        namespace=record.namespace,
        kind=record.kind,
        queue=record.queue,
        phase=Phase.SUCCEEDED if succeeded else Phase.FAILED,
        reason=cause[0],
        message=cause[1],
        cluster=record.cluster,
        priority=record.priority,
        user=record.user,
        workload=stored.workload,
    )
