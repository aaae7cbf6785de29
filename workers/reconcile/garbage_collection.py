"""Deletes the orphans that the dispatcher has found unwanted."""

import contextlib

from cluster_adapters.capacity.shared_templates import is_in_use, shared_until, templates_of
from cluster_adapters.companions import COMPANION_RESOURCES
from cluster_adapters.kinds.registry import KINDS
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import (
    ConflictError,
    ForbiddenError,
    KubeError,
    NotFoundError,
    RejectedError,
)
from cluster_adapters.kube.objects import Key
from cluster_adapters.kube.resources import POD_TEMPLATES, PODS, PROVISIONING_REQUESTS
from cluster_adapters.names import INSTALLATION_LABEL
from cluster_adapters.ownership import Owner
from workers.protocol.assignment import Assignment
from workers.protocol.messages import GarbageCollection, ObservedState, Orphan, Report
from workers.reconcile.companions import release

_COPIES = [kind.stored_as for kind in KINDS.values()]
_WITH_PODS = {resource.full_name for resource in (*_COPIES, PODS)}
_OWNED = {
    resource.full_name: resource
    for resource in (*_COPIES, *COMPANION_RESOURCES, PROVISIONING_REQUESTS, POD_TEMPLATES, PODS)
}


def collect_garbage(
    assignment: Assignment, collection: GarbageCollection, cluster: KubeApi
) -> Report:
    refusal = ""
    try:
        waiting = _waiting_for_logs(assignment, collection, cluster)
        unused = _without_templates_in_use(collection.orphans, cluster, assignment.now)
    except KubeError as error:
        return assignment.report(ObservedState.ERROR, str(error))
    for orphan in (each for each in unused if each.owner not in waiting):
        metadata = {"namespace": orphan.owner.namespace, "name": orphan.name, "uid": orphan.uid}
        try:
            # A conflict means that the name has passed to another object.
            with contextlib.suppress(ConflictError):
                if (resource := _OWNED[orphan.kind]) in COMPANION_RESOURCES:
                    release(cluster, resource, orphan.name, orphan.owner)
                else:
                    cluster.delete(resource, {"metadata": metadata})
        except RejectedError as error:
            refusal = str(error)
        except KubeError as error:
            return assignment.report(ObservedState.ERROR, str(error))
    if refusal:
        return assignment.report(ObservedState.ERROR, refusal)
    return assignment.report(ObservedState.STOPPING if waiting else ObservedState.CLEAN)


def _without_templates_in_use(orphans: list[Orphan], cluster: KubeApi, now: float) -> list[Orphan]:
    """The watch that found a shared one unused may be behind."""
    shared = [o for o in orphans if o.kind == POD_TEMPLATES.full_name and shared_until(o.name)]
    referred_to: set[Key] = set()
    for namespace in sorted({each.owner.namespace for each in shared}):
        # Where requests are no longer served, or no longer ours to use, none needs a template.
        with contextlib.suppress(NotFoundError, ForbiddenError):
            for request in cluster.list(PROVISIONING_REQUESTS, namespace, INSTALLATION_LABEL):
                referred_to.update((namespace, name) for name in templates_of(request))
    used = [o for o in shared if is_in_use((o.owner.namespace, o.name), referred_to, now)]
    return [each for each in orphans if each not in used]


def _waiting_for_logs(
    assignment: Assignment, collection: GarbageCollection, cluster: KubeApi
) -> set[Owner]:
    waiting = set()
    if logs := assignment.logs:
        for owner in {each.owner for each in collection.orphans if each.kind in _WITH_PODS}:
            # A refusal must not keep the other orphans.
            with contextlib.suppress(RejectedError):
                pods = cluster.list(PODS, owner.namespace, owner.selector)
                if not logs.are_captured(collection.key, owner, pods):
                    waiting.add(owner)
    return waiting
