"""What Roadstead needs from a kind of job. Every method is a pure function of its arguments."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from cluster_adapters import names
from cluster_adapters.kinds.sizing import Size, Sizing
from cluster_adapters.kube.objects import Obj, annotations_of, labels_of
from cluster_adapters.kube.resources import Resource
from cluster_adapters.ownership import Owner

# With one of these, something on the worker would queue the copy a second time.
_QUEUE_LABELS = (names.QUEUE_LABEL, names.KUEUE_QUEUE_LABEL)
_LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


@dataclass(frozen=True)
class Pods:
    """Identical pods that must run at the same time."""

    name: str
    count: int
    template: Obj


@dataclass(frozen=True)
class PodChanges:
    """What a pod template gains on its way to a worker."""

    node_labels: Mapping[str, str] = field(default_factory=dict)
    tolerations: Sequence[Obj] = ()
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)

    def applied_to(self, template: Obj) -> Obj:
        spec = copy.deepcopy(template["spec"])
        if self.node_labels:
            spec["nodeSelector"] = {**(spec.get("nodeSelector") or {}), **self.node_labels}
        for toleration in self.tolerations:
            if toleration not in spec.setdefault("tolerations", []):
                spec["tolerations"].append(toleration)
        metadata = {
            "labels": {**_without_queue_labels(template), **self.labels},
            "annotations": {**annotations_of(template), **self.annotations},
        }
        return {"metadata": metadata, "spec": spec}


@dataclass(frozen=True)
class Outcome:
    succeeded: bool
    reason: str
    message: str


@dataclass(frozen=True)
class CopyState:
    uid: str
    started: bool
    pods_ready: bool
    ending: bool = False
    """Its result is decided, and will show once its pods have stopped."""
    outcome: Outcome | None = None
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
    resizes: int = 0
    """The number of the last size that it was given."""


class JobKind(Protocol):
    resource: Resource

    def pod_sets(self, job: Obj) -> list[Pods]: ...

    def is_ours(self, job: Obj) -> bool:
        """Whether the manager's own controller leaves this job to Roadstead."""

    def claim(self, job: Obj) -> Obj:
        """The manifest as it must be created on the manager: stopped, and ours."""

    def make_copy(
        self, job: Obj, owner: Owner, changes: Mapping[str, PodChanges], lease_seconds: int | None
    ) -> Obj:
        """The stopped copy for a worker cluster."""

    def run_patch(self, job: Obj, *, running: bool) -> Obj | None:
        """The patch that starts or stops a job or copy; None if it is so already."""

    def lease_patch(self, job: Obj, until: float) -> Obj | None:
        """The patch that extends a copy's lease; None if there is nothing to extend."""

    def sizing(self, job: Obj) -> Sizing | None:
        """None for a job of a fixed size. Raises SizingError."""

    def resized(self, job: Obj, size: Size) -> Obj:
        """The job as it would be at this size."""

    def resize_patch(self, size: Size, number: int) -> Obj:
        """The patch that gives a copy a size, and that size's number."""

    def read(self, job: Obj) -> CopyState: ...

    def mirror(self, job: Obj, status: Obj | None, outcome: Outcome | None, now: float) -> Obj:
        """The manager's job status, given the copy's (None while no copy runs)."""


def copy_metadata(job: Obj, owner: Owner) -> Obj:
    metadata = owner.metadata(job["metadata"]["name"])
    annotations = {
        key: value
        for key, value in annotations_of(job).items()
        if key not in (_LAST_APPLIED, names.LEASED_ANNOTATION, names.RESIZES_ANNOTATION)
    }
    metadata["labels"] = _without_queue_labels(job) | metadata["labels"]
    metadata["annotations"] = annotations | metadata["annotations"]
    return metadata


def _without_queue_labels(obj: Obj) -> dict[str, str]:
    return {key: value for key, value in labels_of(obj).items() if key not in _QUEUE_LABELS}
