"""ProvisioningRequests: how to ask, and what the autoscaler's answer means."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from enum import IntEnum

import orjson

from cluster_adapters import names
from cluster_adapters.kinds.templates import PodChanges, Pods
from cluster_adapters.kube.objects import Obj, find_condition, is_deleting, true_condition
from cluster_adapters.kube.resources import POD_TEMPLATES, PROVISIONING_REQUESTS
from cluster_adapters.ownership import Owner
from cluster_adapters.pods import effective_requests, required_terms


@dataclass(frozen=True)
class RequestPlan:
    templates: list[Obj]
    requests: list[Obj]
    consume: dict[str, dict[str, str]]
    """The annotations that tie each provisioned pod set to its request."""


def plan_requests(
    owner: Owner,
    pod_sets: Sequence[Pods],
    changes: Mapping[str, PodChanges],
    *,
    class_name: str,
    parameters: Mapping[str, str],
    managed_resources: Collection[str],
    first_index: int = 0,
) -> RequestPlan:
    """One request per node pool, because the autoscaler grows only one pool for a request."""
    templates: list[Obj] = []
    by_pool: dict[bytes, Obj] = {}
    consume: dict[str, dict[str, str]] = {}
    for index, pods in enumerate(pod_sets, first_index):
        asked = effective_requests(pods.template["spec"])
        if pods.count == 0 or (managed_resources and asked.keys().isdisjoint(managed_resources)):
            continue
        name = owner.object_name(index)
        template = changes[pods.name].applied_to(pods.template)
        templates.append(_typed(POD_TEMPLATES.api_version, POD_TEMPLATES.kind, owner, name))
        templates[-1]["template"] = template
        request = by_pool.setdefault(
            _pool_of(template["spec"]), _request(owner, name, class_name, parameters)
        )
        request["spec"]["podSets"].append({"podTemplateRef": {"name": name}, "count": pods.count})
        if pods.comes_later:
            # A pending pod that names a request never makes the autoscaler add a node.
            continue
        consume[pods.name] = {
            names.CONSUME_ANNOTATION: request["metadata"]["name"],
            names.CLASS_ANNOTATION: class_name,
        }
    return RequestPlan(templates, list(by_pool.values()), consume)


def _typed(api_version: str, kind: str, owner: Owner, name: str) -> Obj:
    return {"apiVersion": api_version, "kind": kind, "metadata": owner.metadata(name)}


def _request(owner: Owner, name: str, class_name: str, parameters: Mapping[str, str]) -> Obj:
    spec: Obj = {"provisioningClassName": class_name, "podSets": []}
    if parameters:
        spec["parameters"] = dict(parameters)
    resource = PROVISIONING_REQUESTS
    return _typed(resource.api_version, resource.kind, owner, name) | {"spec": spec}


def _pool_of(pod_spec: Obj) -> bytes:
    """Pods that differ in any of these may land in different pools."""
    extended = sorted(name for name in effective_requests(pod_spec) if "/" in name)
    tolerated = sorted(
        toleration.get("key", "") for toleration in pod_spec.get("tolerations") or []
    )
    traits = [pod_spec.get("nodeSelector") or {}, required_terms(pod_spec), tolerated, extended]
    return orjson.dumps(traits, option=orjson.OPT_SORT_KEYS)


class Progress(IntEnum):
    """From worst to best: a cluster has come only as far as its worst request."""

    FAILED = 0
    OUT_OF_STOCK = 1
    UNANSWERED = 2
    ACCEPTED = 3
    PROVISIONED = 4


@dataclass(frozen=True, order=True)
class Answer:
    progress: Progress
    reason: str = ""
    message: str = ""


FOUND = "CapacityIsFound"
"""The reason of a request that needed no new node."""

REQUEST_DELETED = Answer(Progress.FAILED, "RequestDeleted", "the request was deleted by another")


def read_answer(request: Obj) -> Answer:
    status = request.get("status")
    if is_deleting(request):
        return REQUEST_DELETED
    # Provisioned=True is never withdrawn, so whatever overrules it comes first.
    for kind in ("Failed", "CapacityRevoked", "BookingExpired"):
        if condition := true_condition(status, kind):
            reason = condition.get("reason", kind) if kind == "Failed" else kind
            return Answer(Progress.FAILED, reason, condition.get("message", ""))
    provisioned = find_condition(status, "Provisioned")
    if provisioned and provisioned["status"] == "True":
        # No reason sorts first, so several requests have found their nodes only if each has.
        return Answer(Progress.PROVISIONED, FOUND if provisioned.get("reason") == FOUND else "")
    if provisioned and provisioned["status"] == "False":
        reason, message = provisioned.get("reason", ""), provisioned.get("message", "")
        return Answer(Progress.OUT_OF_STOCK, reason, message)
    return Answer(Progress.ACCEPTED if true_condition(status, "Accepted") else Progress.UNANSWERED)
