"""Admission policies that keep a job which names a Roadstead queue from running on the manager,
and one that keeps the name of its submitter true.

The API server evaluates them itself, so they hold while the webhook is down or absent.
"""

from collections.abc import Callable, Iterator

from cluster_adapters import names
from cluster_adapters.kinds.custom import CustomKind
from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kinds.serving.base import ServingKind
from cluster_adapters.kube.objects import Obj
from cluster_adapters.kube.resources import Resource
from dispatcher.api.queues import LocalQueue
from dispatcher.client.submission.escapes import (
    CORE_KINDS_WITH_PODS,
    HAS_ENDED,
    PODLESS_GROUPS,
    REMEDIES,
    TEMPLATED,
    suspends,
)

POLICIES, BINDINGS = (
    Resource("admissionregistration.k8s.io", "v1", plural, kind, namespaced=False)
    for plural, kind in (
        ("validatingadmissionpolicies", "ValidatingAdmissionPolicy"),
        ("validatingadmissionpolicybindings", "ValidatingAdmissionPolicyBinding"),
    )
)

SUBMITTER_POLICY = "roadstead-submitter"
SERVICE_POLICY = "roadstead-services"

_SHARED = {"kueue": names.KUEUE_QUEUE_LABEL, "kai": names.KAI_QUEUE_LABEL}
_EVERY = {"apiVersions": ["*"], "operations": ["CREATE", "UPDATE"], "scope": "Namespaced"}
_QUEUE = "params.metadata.name"
_KIND = "request.resource.resource + '.' + request.resource.group"
_KEEP_THE_GATE = (
    "Roadstead runs this service on a worker cluster, and the scheduling gate "
    f"{names.SCHEDULING_GATE} and the annotation {names.MANAGED_BY_ANNOTATION} keep its pods from "
    "running here too. Leave both in place, as `roadstead submit` and `kubectl apply` do."
)
_RUNS_HERE = (
    "It already runs on the manager, and Roadstead does not take running pods over. Submit it "
    "under another name and then delete this one, or delete this one first."
)

# In these expressions `o` is the object, as it will be or as it was.
_TEMPLATE = "o.?spec.?template"
_TEMPLATES = (
    _TEMPLATE,
    "o.?spec.?jobTemplate.?spec.?template",
    "o.?spec.?leaderWorkerTemplate.?leaderTemplate",
    "o.?spec.?leaderWorkerTemplate.?workerTemplate",
)


def policies() -> Iterator[tuple[Resource, Obj]]:
    own, shared = "roadstead-own-queue-label", "roadstead-shared-queue-labels"
    named = _anywhere(lambda o: f"{o}.?metadata.?labels[?'{names.QUEUE_LABEL}'].hasValue()")
    spec = _policy(named, f"the label {names.QUEUE_LABEL}") | {"failurePolicy": "Fail"}
    yield _object(POLICIES, own, spec)
    yield _object(BINDINGS, own, _binding(own, names.QUEUE_LABEL))
    yield _object(BINDINGS, f"{own}-on-templates", _binding(own))

    keys = [*_SHARED.values()]
    named = _anywhere(
        lambda o: f"{keys}.exists(k, {o}.?metadata.?labels[?k].orValue('') == {_QUEUE})"
    )
    spec = _policy(named, f"a label that names Roadstead\\'s LocalQueue ' + {_QUEUE} + '") | {
        "paramKind": {"apiVersion": LocalQueue.resource.api_version, "kind": "LocalQueue"},
        # With Fail, Kueue's and KAI's jobs would be refused whenever our CRD is not served.
        "failurePolicy": "Ignore",
    }
    yield _object(POLICIES, shared, spec)
    # It is evaluated once for each LocalQueue of the object's own namespace.
    every_queue = {"paramRef": {"selector": {}, "parameterNotFoundAction": "Allow"}}
    for short, label in _SHARED.items():
        yield _object(
            BINDINGS, f"roadstead-{short}-queue-label", _binding(shared, label) | every_queue
        )
    yield _object(BINDINGS, f"{shared}-on-templates", _binding(shared) | every_queue)

    for name, spec in (SERVICE_POLICY, _service_policy()), (SUBMITTER_POLICY, _submitter_policy()):
        yield _object(POLICIES, name, spec)
        yield _object(BINDINGS, name, {"policyName": name, "validationActions": ["Deny"]})


def _object(resource: Resource, name: str, spec: Obj) -> tuple[Resource, Obj]:
    return resource, resource.manifest({"name": name}, spec=spec)


def _binding(policy: str, label: str = "") -> Obj:
    """No selector sees a template's labels, so without a label it is for whole kinds."""
    labelled = {"objectSelector": {"matchExpressions": [{"key": label, "operator": "Exists"}]}}
    rules = [_EVERY | {"apiGroups": [group], "resources": [*of]} for group, of in TEMPLATED.items()]
    return {
        "policyName": policy,
        "validationActions": ["Deny"],
        "matchResources": labelled if label else {"resourceRules": rules},
    }


def _constraints(*left_out: str) -> Obj:
    return {
        "resourceRules": [_EVERY | {"apiGroups": ["*"], "resources": ["*"]}],
        "excludeResourceRules": [
            _EVERY | {"apiGroups": list(PODLESS_GROUPS), "resources": ["*"]},
            _EVERY | {"apiGroups": ["apps"], "resources": ["controllerrevisions", *left_out]},
        ],
    }


def _service_policy() -> Obj:
    """It looks at no label, since the edit that lifts the gate could take that off as well."""
    edits = _EVERY | {"operations": ["UPDATE"]}
    services = (k.resource for k in KINDS.values() if isinstance(k, ServingKind))
    was, now = (
        f"{o}.metadata.?annotations[?'{names.ENDED_ANNOTATION}'].orValue('')"
        for o in ("oldObject", "object")
    )
    return {
        "failurePolicy": "Fail",
        "matchConstraints": {
            "resourceRules": [
                edits | {"apiGroups": [""], "resources": ["pods"]},
                edits | {"apiGroups": ["apps"], "resources": [*TEMPLATED["apps"]]},
                *(
                    edits | {"apiGroups": [each.group], "resources": [each.plural]}
                    for each in services
                    if each.group != "apps"
                ),
            ]
        },
        "variables": [
            {
                "name": "claimed",
                "expression": f"[object, oldObject].map(o, {_is_replica()})",
            }
        ],
        "validations": [
            {
                "expression": "variables.claimed[0] || !variables.claimed[1]",
                "reason": "Forbidden",
                "message": _KEEP_THE_GATE,
            },
            {
                "expression": "variables.claimed[1] || !variables.claimed[0]",
                "reason": "Forbidden",
                "message": _RUNS_HERE,
            },
            {
                # `kubectl replace` and `rollout undo` would drop it, and it would queue again.
                "expression": f"!{was}.startsWith(oldObject.metadata.uid) || {now} == {was}",
                "reason": "Forbidden",
                "message": HAS_ENDED,
            },
        ],
    }


def _submitter_policy() -> Obj:
    """It looks at no label, since an object can be given its queue later."""
    key = names.SUBMITTER_ANNOTATION
    new, old = (
        f"{o}.?metadata.?annotations[?'{key}'].orValue('')" for o in ("object", "oldObject")
    )
    return {
        "failurePolicy": "Fail",
        # A ReplicaSet is no job, and its controller gives it the Deployment's annotations.
        "matchConstraints": _constraints("replicasets"),
        "matchConditions": [
            {
                "name": "names-another-submitter",
                "expression": f"{new} != (oldObject == null ? '' : {old})",
            }
        ],
        "validations": [
            {
                "expression": f"oldObject != null || {new} == request.userInfo.username",
                "reason": "Forbidden",
                "message": f"Its annotation {key} names someone else, as that of an exported job "
                "does. Remove the annotation, or create the job with `roadstead submit`.",
            },
            {
                "expression": "oldObject == null",
                "reason": "Forbidden",
                "message": f"The annotation {key} says who created it, and cannot be added, "
                "changed or removed later. Leave it as `kubectl get -o yaml` shows it.",
            },
        ],
    }


def _policy(names_a_queue: str, label: str) -> Obj:
    core = f"request.kind.kind in {[*CORE_KINDS_WITH_PODS]}"
    escapes = f"exists(o, o != null && {names_a_queue} && !({_stays_off()}))"
    return {
        "matchConstraints": _constraints(),
        "matchConditions": [
            {
                "name": "may-make-pods",
                "expression": f"request.resource.group != '' || {core}",
            },
            # As a condition it costs an API server a quarter of what it would as a validation.
            {"name": "would-run-here", "expression": f"[object].{escapes}"},
        ],
        "validations": [
            {
                # What ran here before can still be edited, scaled down and deleted.
                "expression": f"[oldObject].{escapes}",
                "reason": "Forbidden",
                "messageExpression": f"'It has {label}, but would run on the manager, outside the "
                f"queue. ' + ({_remedy()})",
            }
        ],
    }


def _stays_off() -> str:
    """Whether nothing on the manager will make a pod of it that can run."""
    cases = {
        "pods.": _gated("o"),
        "cronjobs.batch": _labelled("o.?spec.?jobTemplate"),
        "jobs.batch": f"{_managed('o.?spec')} || {_suspended('o.?spec')}",
    }
    for kind in KINDS.values():
        if isinstance(kind, CustomKind) and suspends(kind):
            spec = f"o.?spec.?{kind.policy_field}" if kind.policy_field else "o.?spec"
            managed = f"{_managed(spec)} || " if kind.has_managed_by else ""
            cases[kind.resource.full_name] = managed + _suspended(spec)
    # A package may add a kind that is not known here. `submit` and the webhook leave these marks.
    claimed = f"{_annotated('o')} || {_managed('o.?spec')} || {_managed('o.?spec.?runPolicy')}"
    custom = f"request.resource.group.contains('.') && ({claimed})"
    return _by_kind(cases, f"{_by_its_pods(_TEMPLATE)} || {custom}")


def _by_its_pods(template: str) -> str:
    # Each pod of a group is judged by itself, and the webhook gates it.
    grouped = " || ".join(
        f"{template}.?metadata.?{place}[?'{names.POD_GROUP_LABEL}'].hasValue()"
        for place in ("labels", "annotations")
    )
    return f"({_gated(template)} || {_labelled(template)} && ({grouped}))"


def _anywhere(has_label: Callable[[str], str]) -> str:
    on_pods = (f"{has_label(each)} && !{_by_its_pods(each)}" for each in _TEMPLATES)
    return f"({' || '.join([has_label('o'), *on_pods])})"


def _remedy() -> str:
    jobs = [f"{kind.stored_as.plural}.{kind.stored_as.group}" for kind in KINDS.values()]
    submit = (
        "(oldObject == null ? 'Create it with `roadstead submit`, or while the webhook is up.' "
        ": 'Leave it as it is, or create it anew with `roadstead submit`.')"
    )
    owned = (
        f"'Give the pod template of its owner the scheduling gate {names.SCHEDULING_GATE}, or take "
        "the label off it and queue a Job.'"
    )
    service = f"oldObject == null ? {submit} : '{_RUNS_HERE}'"
    cases = {
        "pods.": f"has(object.metadata.ownerReferences) && oldObject == null ? {owned} : {submit}",
        "deployments.apps": service,
        "statefulsets.apps": service,
    }
    move = "'Put the label in its own metadata.labels, since only its pod template has it.'"
    supported = f"({_labelled('object')} ? {submit} : {move})"
    other = (
        "'Roadstead cannot queue a ' + request.kind.kind + '. Make it a Job, or remove the label "
        "if it is meant to run on the manager.'"
    )
    named = "".join(
        f"request.kind.group == '{group}' && request.kind.kind == '{kind}' ? '{say}' : "
        for (group, kind), say in REMEDIES.items()
    )
    rest = _by_kind(cases, f"{_KIND} in {sorted(set(jobs))} ? {supported} : {named}{other}")
    # Either policy may be the one that answers.
    was_claimed = f"[oldObject].all(o, {_is_replica()})"
    edits_service = f"oldObject != null && request.resource.group in ['', 'apps'] && {was_claimed}"
    return f"{edits_service} ? '{_KEEP_THE_GATE}' : {rest}"


def _by_kind(cases: dict[str, str], otherwise: str) -> str:
    tests = (f"{_KIND} == '{kind}' ? ({then}) : " for kind, then in cases.items())
    return f"{''.join(tests)}({otherwise})"


def _gated(pod: str) -> str:
    return (
        f"{pod}.?spec.?schedulingGates.orValue([]).exists(g, g.name == '{names.SCHEDULING_GATE}')"
    )


def _is_replica() -> str:
    """Whether it is a service's pod on the manager, or makes such pods."""
    pod = f"(request.resource.resource == 'pods' ? optional.of(o) : {_TEMPLATE})"
    return f"{_annotated(pod)} && {_gated(pod)}"


def _annotated(obj: str) -> str:
    return f"{obj}.?metadata.?annotations[?'{names.MANAGED_BY_ANNOTATION}'].hasValue()"


def _labelled(obj: str) -> str:
    return f"{[*names.QUEUE_LABELS]}.exists(k, {obj}.?metadata.?labels[?k].hasValue())"


def _managed(spec: str) -> str:
    return f"{spec}.?managedBy.orValue('') == '{names.MANAGED_BY}'"


def _suspended(spec: str) -> str:
    return f"{spec}.?suspend.orValue(false) == true"
