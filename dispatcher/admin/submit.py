"""`submit`: checks jobs as the dispatcher would, then creates them stopped and claimed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cache

from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.registry import KINDS, kind_for
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import ApiError, ConflictError, KubeError
from cluster_adapters.kube.objects import Obj, key_of, labels_of
from cluster_adapters.names import QUEUE_LABEL
from dispatcher.admin.apply import DRY_RUN, STRICT, namespace_is_missing, refusal
from dispatcher.admin.manager import Manager
from dispatcher.admin.manifests import Manifest, refuse_repeats
from dispatcher.admin.snapshot import Snapshot
from dispatcher.api.base import Cause
from dispatcher.core import intake, queueing

DEFAULT_QUEUE = "default"

# For any other cause the job is taken, and waits while an administrator mends the queue.
_MISTAKES = (
    "UnknownQueue",
    "UnknownPriorityClass",
    "ExceedsQuota",
    "ResourceNotCovered",
    "InvalidJob",
)


@dataclass(frozen=True)
class Submission:
    kind: JobKind
    manifest: Manifest
    queue: str
    warning: str = ""
    """Why it will wait until someone acts."""


def prepare(
    manager: Manager, manifests: Sequence[Manifest], namespace: str | None, queue: str | None
) -> list[Submission]:
    """Raises for the first job that could not run, before any has been created."""
    client = manager.client
    placed = [manifest.in_namespace(namespace, client.config.namespace) for manifest in manifests]
    kinds = [_kind_of(manifest) for manifest in placed]
    refuse_repeats(placed)
    manager.require_installed()

    @cache
    def view_of(home: str) -> Snapshot | None:
        if namespace_is_missing(client, home):
            return None
        return Snapshot(client, home)

    submissions = []
    for kind, manifest in zip(kinds, placed, strict=True):
        home = manifest.obj["metadata"]["namespace"]
        caches = view_of(home)
        if caches is None:
            raise manifest.error(f"there is no namespace {home}. Create it, or choose one with -n.")
        submissions.append(_checked(client, caches, kind, _queued(manifest, queue, caches)))
    return submissions


def create(manager: Manager, submissions: Sequence[Submission]) -> Iterator[Obj]:
    for done, submission in enumerate(submissions):
        try:
            yield manager.client.create(submission.kind.resource, submission.manifest.obj, STRICT)
        except KubeError as error:
            raise submission.manifest.error(
                f"{error}. The {done} jobs before it were submitted, and those after it were not. "
                "See `roadstead get workloads` before you submit the rest."
            ) from None


def _kind_of(manifest: Manifest) -> JobKind:
    kind = kind_for(manifest.obj["apiVersion"], manifest.kind)
    if kind is None:
        known = ", ".join(f"{k.resource.kind} ({k.resource.api_version})" for k in KINDS.values())
        raise manifest.error(f"submit takes only {known}. Use `roadstead apply` for other objects.")
    return kind


def _queued(manifest: Manifest, queue: str | None, caches: Snapshot) -> Manifest:
    home = manifest.obj["metadata"]["namespace"]
    if not queue and not intake.queue_names(manifest.obj):
        if not caches.local_queues.get(home, DEFAULT_QUEUE):
            raise manifest.error(
                f"it names no queue. Pass --queue, or add the label {QUEUE_LABEL}."
            )
        queue = DEFAULT_QUEUE
    if not queue:
        return manifest
    return manifest.with_metadata(labels=labels_of(manifest.obj) | {QUEUE_LABEL: queue})


def _checked(client: KubeClient, caches: Snapshot, kind: JobKind, manifest: Manifest) -> Submission:
    try:
        manifest = replace(manifest, obj=kind.claim(manifest.obj))
    except (KeyError, TypeError, ValueError, AttributeError):
        raise manifest.error(
            "spec.template is missing or misshapen. Check the indentation."
        ) from None
    try:
        job = client.create(kind.resource, manifest.obj, DRY_RUN)
    except ConflictError:
        raise manifest.error(
            f"namespace {manifest.obj['metadata']['namespace']} has one of this name already. "
            "Delete that, rename this one, or use metadata.generateName."
        ) from None
    except ApiError as error:
        raise refusal(client, manifest, error, "Nothing was submitted.") from None
    home = key_of(job)[0]
    queue = caches.queue_name(job)
    defaults, facts = caches.defaults(home), caches.queue_facts(home, queue)
    verdict = intake.refusal(kind, job, defaults) or queueing.assess(
        intake.spec_for(kind, job, queue, defaults), facts
    )
    # Someone who may not read the queues gets the dispatcher's verdict instead, on the Workload.
    if not isinstance(verdict, Cause) or caches.incomplete:
        return Submission(kind, manifest, queue)
    if verdict.reason in _MISTAKES:
        raise manifest.error(verdict.message)
    return Submission(kind, manifest, queue, verdict.message)
