"""What the webhook makes of a job that is created or edited."""

from collections.abc import Callable
from functools import partial
from typing import Protocol

from cluster_adapters.kinds.base import InvalidJobError, JobKind
from cluster_adapters.kinds.pod.group import IncompleteGroupError
from cluster_adapters.kinds.registry import kind_of_part
from cluster_adapters.kinds.serving.base import ServingKind
from cluster_adapters.kinds.serving.patches import applied
from cluster_adapters.kube.objects import Obj, annotations_of, is_deleting, labels_of
from cluster_adapters.kube.resources import PODS
from cluster_adapters.names import QUEUE_LABEL, SUBMITTER_ANNOTATION
from dispatcher.api.base import Cause
from dispatcher.client.snapshot import Snapshot
from dispatcher.client.submission import entry
from dispatcher.client.submission.escapes import HAS_ENDED
from dispatcher.core.jobs import intake
from dispatcher.server.webhook.review import ALLOWED, Request, Verdict

# The API server may not have given a new object these yet.
_DEFAULT_METADATA = {"name": "unnamed", "uid": "", "creationTimestamp": "1970-01-01T00:00:00Z"}
_SUSPEND_IS_OURS = "Only Roadstead suspends and resumes this job. To stop it, use `roadstead hold`."


class Surroundings(Protocol):
    def is_dispatcher(self, user: str) -> bool: ...

    def has_queue(self, namespace: str, name: str) -> bool: ...

    def has_kueue(self) -> bool: ...

    def confirmed(self, judge: Callable[[Snapshot], Cause | None]) -> Cause | None: ...


def mutate(request: Request, around: Surroundings) -> Verdict:
    if request.object and (kind := kind_of_part(request.object)):
        labelled = entry.with_queue_of_its_pods(kind, request.object)
        request = request.model_copy(update={"object": labelled})
    part, old = request.object, request.old_object
    kind = _kind_if_ours(request, around)
    if part is None or kind is None or (old and kind.lacks(_job(kind, old, request))):
        return ALLOWED
    if old and kind.stored_as is PODS and (lack := kind.lacks(_job(kind, part, request))):
        # Here, since the admission policy would answer before `validate`, and less exactly.
        return Verdict(f"Without {lack} it would run on the manager. Leave that in place.")
    try:
        changed = _as_stopped_as_before(kind, old, part) if old else entry.claimed(kind, part)
    except InvalidJobError as error:
        return Verdict(refusal=str(error))
    is_service = isinstance(kind, ServingKind)
    overruled = old is not None and not is_service and changed.get("spec") != part.get("spec")
    labels = labels_of(changed)
    if entry.shows_to_kueue(kind, changed) and around.has_kueue():
        known = filter(partial(around.has_queue, request.namespace), intake.queue_names(changed))
        if queue := labels.get(QUEUE_LABEL) or next(known, None):
            changed = entry.hidden_from_kueue(kind, changed, queue)
    warnings = [_SUSPEND_IS_OURS] if overruled else []
    return Verdict(changed=_with_submitter(changed, request), warnings=warnings)


def note_submitter(request: Request) -> Verdict:
    """For a job that comes claimed, as an exported one does, and so never meets `mutate`."""
    return Verdict(changed=request.object and _with_submitter(request.object, request))


def _with_submitter(part: Obj, request: Request) -> Obj:
    """Whoever creates it, whatever it says itself. No edit changes that."""
    old, notes = request.old_object, dict(annotations_of(part))
    user = annotations_of(old).get(SUBMITTER_ANNOTATION) if old else request.user or None
    if notes.pop(SUBMITTER_ANNOTATION, None) == user:
        return part
    notes |= {} if user is None else {SUBMITTER_ANNOTATION: user}
    return part | {"metadata": part["metadata"] | {"annotations": notes}}


def validate(request: Request, around: Surroundings) -> Verdict:
    part, old = request.object, request.old_object
    kind = _kind_if_ours(request, around)
    if part is None or kind is None:
        return ALLOWED
    job = _job(kind, part, request)
    before = _job(kind, old, request) if old and kind_of_part(old) is kind else None
    if before and kind.read(before).outcome:
        return Verdict(warnings=[HAS_ENDED]) if isinstance(kind, ServingKind) else ALLOWED
    if kind.lacks(job):
        return _unmanaged(kind, job, before)

    def new_objection(view: Snapshot) -> Cause | None:
        """An edit is not refused for what was wrong before it."""
        cause = entry.objection(kind, job, view)
        # A group's pods come one by one.
        if cause is None or cause.reason == IncompleteGroupError.reason:
            return None
        earlier = entry.objection(kind, before, view) if before else None
        return None if earlier and earlier.reason == cause.reason else cause

    if (cause := around.confirmed(new_objection)) is None:
        return ALLOWED
    if entry.is_mistake(cause):
        return Verdict(refusal=cause.message)
    return Verdict(warnings=[f"It will wait. {cause.message}"])


def _kind_if_ours(request: Request, around: Surroundings) -> JobKind | None:
    """None also for a write that must never be hindered."""
    part, old = request.object, request.old_object
    if part is None or (old and (is_deleting(old) or around.is_dispatcher(request.user))):
        return None
    has_queue = partial(around.has_queue, request.namespace)
    if (kind := kind_of_part(part)) and intake.is_ours(kind, _job(kind, part, request), has_queue):
        return kind
    kind = kind_of_part(old) if old else None
    return kind if old and kind and kind.is_claimed(_job(kind, old, request)) else None


def _job(kind: JobKind, part: Obj, request: Request) -> Obj:
    given = {field: value for field, value in part["metadata"].items() if value}
    return kind.assemble(
        [part | {"metadata": _DEFAULT_METADATA | given | {"namespace": request.namespace}}]
    )


def _as_stopped_as_before(kind: JobKind, old: Obj, part: Obj) -> Obj:
    """So that a file can be applied again, whatever it says of `suspend`."""
    if kind.stored_as is PODS:
        return part
    if not kind.has_managed_by:
        return entry.claimed(kind, part, old)
    return applied(part, kind.run_patch(part, running=kind.read(old).started) or {})


def _unmanaged(kind: JobKind, job: Obj, before: Obj | None) -> Verdict:
    lack = kind.lacks(job)
    if before is None:
        return Verdict(f"It lacks {lack}, and was not given it. Try again, or `roadstead submit`.")
    if intake.queue_names(job) == intake.queue_names(before):
        return ALLOWED
    return Verdict(
        f"It lacks {lack}, which cannot be added later. Delete it, and create it with the label."
    )
