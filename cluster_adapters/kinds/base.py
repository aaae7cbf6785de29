"""What Roadstead needs from a kind of job. Only methods that take an API are not pure."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from cluster_adapters import names
from cluster_adapters.kinds.progress import JobProgress
from cluster_adapters.kinds.templates import PodChanges, Pods, without_queue_labels
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import Obj, annotations_of, true_condition
from cluster_adapters.kube.resources import PODS, Resource
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.pod_trouble import Trouble

_LONGEST_DEADLINE = 2**31 - 1
_NOT_COPIED = (
    "kubectl.kubernetes.io/last-applied-configuration",
    names.LEASED_ANNOTATION,
    names.RESIZES_ANNOTATION,
    names.MANAGED_BY_ANNOTATION,
    names.GROUP_ID_ANNOTATION,
    names.EARLIER_ANNOTATION,
    names.SUBMITTER_ANNOTATION,
)


class InvalidJobError(ValueError):
    """The job cannot be queued as it is. The message names the field and the remedy."""

    reason = "InvalidJob"


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    reason: str
    message: str


@dataclass(frozen=True)
class Size:
    parallelism: int
    completions: int | None = None

    def pods(self, done: int = 0) -> int:
        """How many run at once when `done` of them need not run again."""
        if self.completions is None:
            return self.parallelism
        return max(min(self.parallelism, self.completions - done), 0)


@dataclass(frozen=True)
class Sizing:
    """What a job with one pod set allows, if it can run with another number of pods."""

    size: Size
    elastic: bool = False
    min_pods: int | None = None
    """It may start with this few."""
    completions_follow: bool = False
    """With fewer pods it also has fewer completions."""


@dataclass(frozen=True)
class ServingState:
    """How the copy of a service stands. A replica may be a group of pods."""

    replicas: int
    ready_replicas: int
    rolled_out: bool
    """Its controller has seen its present spec, and has no replica of an earlier one."""
    address: str = ""
    awaits_address: bool = False
    """It is to have a load balancer, which has no address yet."""
    companion_problem: str = ""
    """Why its companions there are not as they are on the manager."""
    seen: bool = True
    """Its controller has seen its present spec."""
    pods: int | None = None
    """How many live or are about to. None unless counted after that, with none terminating."""


@dataclass(frozen=True)
class CopyState:
    uid: str
    started: bool
    pods_ready: bool
    ending: bool = False
    """Its result is decided, and will show once its pods have stopped."""
    failing: bool = False
    """That result is a failure."""
    outcome: Outcome | None = None
    lost: bool = False
    """Part of it is missing, so it can never finish."""
    lost_to: Trouble | None = None
    """Why, where the copy itself tells."""
    lease_until: float | None = None
    lease_expired: bool = False
    status: Obj = field(default_factory=dict)
    """What the manager's job mirrors."""
    pods_needed: int | None = None
    """For a kind with one pod set: the most pods that it will have from now on, at this size."""
    done: int = 0
    """Completions that need no further pod."""
    all_have_run: bool = False
    """As many pods are ready or done as it runs at once, so the whole gang has had its room."""
    awaits_pods: bool = False
    """It runs, but has yet to make pods that its booking is for."""
    resizes: int = 0
    """The number of the last size that it was given."""
    progress: JobProgress | None = None
    """What a later attempt would go on from."""
    started_at: float | None = None
    """By its cluster's clock, as is `ended_at`."""
    ended_at: float | None = None
    serving: ServingState | None = None


class JobKind(ABC):
    """A kind that an operator runs is more easily written as a `CustomKind`."""

    resource: Resource
    has_managed_by = False
    """Whether the manager's job can be unsuspended without anything there running it."""
    leaves_pods = False
    """Whether pods can outlive the result."""
    operator_images: tuple[str, ...] = ()
    """Parts of the image names by which an operator that must not run on the manager is known."""
    runtimes: tuple[Resource, ...] = ()
    """The kinds of object that may define its pods in its place. See `kinds.runtimes`."""

    @abstractmethod
    def pod_sets(self, job: Obj) -> list[Pods]:
        """Raises InvalidJobError."""

    @abstractmethod
    def claim(self, job: Obj) -> Obj:
        """The manifest as it must be created on the manager: stopped, and ours."""

    @abstractmethod
    def is_claimed(self, job: Obj) -> bool: ...

    @abstractmethod
    def make_copy(self, job: Obj, owner: Owner, changes: Mapping[str, PodChanges]) -> Obj:
        """The stopped copy for a worker cluster."""

    @abstractmethod
    def run_patch(self, part: Obj, *, running: bool) -> Obj | None:
        """The patch that starts or stops a job or copy; None if it is so already.

        A start may take up to three, one after the other. One with `status` goes to the status.
        """

    @abstractmethod
    def read(self, job: Obj) -> CopyState: ...

    @abstractmethod
    def mirror(
        self, job: Obj, status: Obj | None, outcome: Outcome | None, now: float
    ) -> Obj | None:
        """The manager's job status, given the copy's (None while no copy runs)."""

    def end_patch(self, job: Obj, reason: str) -> Obj | None:
        """The patch after which `read` shows the manager's job as failed, if `mirror` cannot."""
        return None

    def answers_to(self, word: str) -> bool:
        """The KIND of a command's KIND/NAME. Every kind answers if that is left out."""
        resource = self.resource
        return word.lower() in ("", resource.kind.lower(), resource.plural, resource.full_name)

    def lacks(self, job: Obj) -> str | None:
        """What the job needs, and cannot be given later, for the manager to leave it alone."""
        managed = self.is_claimed(job) or not self.has_managed_by
        return None if managed else f"spec.managedBy: {names.MANAGED_BY}"

    @property
    def needs_bare_manager(self) -> bool:
        """Nothing tells its operator to leave a job alone, so the manager must not run one."""
        return False

    def templates(self, job: Obj) -> list[Obj]:
        """One for every pod that differs from the others in anything."""
        return [pods.as_run for pods in self.pod_sets(job) if pods.count]

    def retained_claims(self, job: Obj) -> list[str]:
        """The PersistentVolumeClaims that its operator creates, and keeps when the job has gone."""
        return []

    def has_run(self, job: Obj) -> bool:
        """Whether the manager's job shows a start."""
        return bool(job.get("status"))

    def check(self, job: Obj) -> None:
        """Raises InvalidJobError for a job whose pods are known, but that may not queue."""
        for name in (names.ELASTIC_ANNOTATION, names.MIN_PARALLELISM_ANNOTATION):
            if annotations_of(job).get(name, "false") != "false":
                raise InvalidJobError(f"Only a batch/v1 Job honours {name}. Remove the annotation.")

    def shape(self, job: Obj) -> object:
        """When this changes, the job has to queue again."""
        return [(pods.name, pods.count, pods.template) for pods in self.pod_sets(job)]

    def deadline_seconds(self, job: Obj) -> int | None:
        """The longest that the job's own controller lets it run. None if nothing limits that."""
        return None

    def runtime_ref(self, job: Obj) -> tuple[Resource, str] | None:
        """Which of `runtimes` the job names, and the name. It must not raise."""
        return None

    def runtime_difference(self, copy: Obj, spec: Obj) -> str | None:
        """How a runtime with this spec would run the copy otherwise than the attached one."""
        return None

    # A later attempt goes on from what `read` has shown as `progress`, as far as these allow.

    def pods_left(self, job: Obj, progress: JobProgress) -> Mapping[str, int]:
        """By pod set, the most that will run at once. Quota and nodes are asked for no more."""
        return {}

    def resumed(self, copy: Obj, progress: JobProgress) -> Obj:
        """What `make_copy` gave, less the work that is done and the limits that are used up."""
        return copy

    def status_to_resume(self, copy: Obj, progress: JobProgress) -> Obj | None:
        """What the stopped copy's status lacks, for its controller to go on from there."""
        return None

    def progress_of(self, api: KubeApi, copy: Obj) -> JobProgress | None:
        """What `read` shows, with what only the copy's pods or child Jobs can tell."""
        return self.read(copy).progress

    def resume_children(self, api: KubeApi, copy: Obj, progress: JobProgress) -> bool:
        """Tells what the operator has made of a stopped copy. False: it may not start yet."""
        return True

    def stop_patch(self, copy: Obj, pods: Sequence[Obj]) -> Obj | None:
        """The patch that stops a copy's pods and keeps the copy, so that it can be read."""
        return None

    def has_stopped(self, copy: Obj) -> bool:
        """Whether its progress is as final as `stop_patch` can make it."""
        return True

    # A job is one API object, unless its kind overrides what follows.

    @property
    def stored_as(self) -> Resource:
        return self.resource

    def job_name(self, part: Obj) -> str | None:
        """The job that an API object belongs to; None if that is of another kind."""
        return str(part["metadata"].get("name", ""))

    def parts(self, job: Obj) -> list[Obj]:
        return [job]

    def assemble(self, parts: Sequence[Obj]) -> Obj:
        return parts[0]

    def find(self, api: KubeApi, namespace: str, name: str) -> Obj | None:
        job = api.get(self.resource, namespace, name)
        return job if job and self.job_name(job) is not None else None

    def is_cleaning_up(self, api: KubeApi, owner: Owner) -> bool:
        """Whether the operator is taking the copy down, with a pod of its own to run for that."""
        return False


class AdjustableKind(JobKind):
    """A kind whose running copy can be given a deadline and another size."""

    @abstractmethod
    def with_lease(self, copy: Obj, seconds: int) -> Obj: ...

    @abstractmethod
    def lease_patch(self, job: Obj, until: float) -> Obj | None:
        """The patch that extends a copy's lease; None if there is nothing to extend."""

    @abstractmethod
    def sizing(self, job: Obj) -> Sizing | None:
        """None for a job of a fixed size. Raises InvalidJobError."""

    @abstractmethod
    def resized(self, job: Obj, size: Size) -> Obj:
        """The job as it would be at this size."""

    @abstractmethod
    def resize_patch(self, copy: Obj, size: Size, number: int) -> Obj | None:
        """Gives a copy a size and its number; None if a late worker brings an older number."""


def deadline_in(holder: object) -> int | None:
    """Its activeDeadlineSeconds. A loose CRD lets anything through."""
    seconds = holder.get("activeDeadlineSeconds") if isinstance(holder, dict) else None
    return min(seconds, _LONGEST_DEADLINE) if type(seconds) is int and seconds > 0 else None


def is_independent(job: Obj) -> bool:
    return annotations_of(job).get(names.SCHEDULING_ANNOTATION) == "independent"


def enough_ready(job: Obj, ready: int, wanted: int) -> bool:
    """A gang needs all of its pods, and independent pods need one."""
    return ready >= (min(wanted, 1) if is_independent(job) else wanted)


def new_copy(resource: Resource, job: Obj, owner: Owner, spec: Obj) -> Obj:
    metadata = owner.metadata(job["metadata"]["name"])
    annotations = {k: v for k, v in annotations_of(job).items() if k not in _NOT_COPIED}
    metadata["labels"] = without_queue_labels(job) | metadata["labels"]
    metadata["annotations"] = annotations | metadata["annotations"]
    return resource.manifest(metadata, spec=spec)


def controlled_by(template: Obj, kind: JobKind, job: Obj) -> Obj:
    """Some policies refuse a pod that has no controller."""
    if kind.stored_as is PODS:
        return template
    controller = {
        "apiVersion": kind.resource.api_version,
        "kind": kind.resource.kind,
        "name": job["metadata"]["name"],
        "uid": job["metadata"]["uid"],
        "controller": True,
    }
    metadata = (template.get("metadata") or {}) | {"ownerReferences": [controller]}
    return template | {"metadata": metadata}


def outcome_in(status: Obj, success: str) -> Outcome | None:
    """For a kind that ends with the condition `success`, or with Failed."""
    for kind in (success, "Failed"):
        if found := true_condition(status, kind):
            return Outcome(kind == success, found.get("reason") or kind, found.get("message", ""))
    return None
