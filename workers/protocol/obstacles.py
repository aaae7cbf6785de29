"""What keeps a job from landing on a cluster, found before anything is provisioned there."""

import contextlib

from cluster_adapters.companions import users_of
from cluster_adapters.kinds.base import JobKind
from cluster_adapters.kinds.runtimes import DIFFERENT_RUNTIME, MISSING_RUNTIME, find_runtime
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.errors import ForbiddenError, NotFoundError
from cluster_adapters.kube.objects import Obj, is_deleting
from cluster_adapters.kube.resources import JOBS, NAMESPACES
from cluster_adapters.ownership import Owner
from cluster_adapters.pods.references import resolve
from workers.protocol.messages import Order

MISSING_NAMESPACE = "MissingNamespace"


class ObstacleError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        super().__init__(message)
        self.reason = reason


def check_namespace(name: str, cluster: KubeApi) -> None:
    namespace = cluster.get(NAMESPACES, "", name)
    if namespace is None or is_deleting(namespace):
        raise ObstacleError(MISSING_NAMESPACE, f"it has no namespace {name}; create it there")


def check_job_can_land(
    order: Order, kind: JobKind, cluster: KubeApi, *, name_is_free: bool = False
) -> None:
    owner = order.owner
    if kind.stored_as.group not in ("", JOBS.group):
        _check_kind_is_served(kind, owner, cluster)
    if not name_is_free:
        unclaimed_or_own(kind.find(cluster, owner.namespace, order.job_name), owner)
    for name in order.parts:
        unclaimed_or_own(cluster.get(kind.stored_as, owner.namespace, name), owner)
    if order.manifest:
        check_runtime(kind, order.manifest, cluster)
    check_needs(order, cluster)


def check_needs(order: Order, cluster: KubeApi) -> None:
    owner = order.owner
    if missing := [need for need in order.needs if _is_missing(need, owner, cluster)]:
        listed = ", ".join(need.replace("/", " ") for need in missing)
        resources = [resolve(need)[0] for need in missing]
        where = f"its namespace {owner.namespace}" if resources[0].namespaced else "it"
        raise ObstacleError(
            f"Missing{resources[0].kind}",
            f"{where} has no {listed}; create what is missing there",
        )


def check_runtime(kind: JobKind, copy: Obj, cluster: KubeApi) -> None:
    """The cluster's own runtime makes the pods, so it must be the one that they were counted by."""
    if (named := kind.runtime_ref(copy)) is None:
        return
    what = f"{named[0].kind} {named[1]}"
    try:
        found = find_runtime(kind, copy, cluster.get)
    except ForbiddenError:
        message = f"the worker may not read its {what}; apply deploy/worker-cluster-rbac.yaml there"
        raise ObstacleError("Refused", message) from None
    if found is None:
        raise ObstacleError(MISSING_RUNTIME, f"it has no {what}")
    try:
        difference = kind.runtime_difference(copy, found.get("spec") or {})
    except (KeyError, TypeError, ValueError, AttributeError):
        difference = "its spec is misshapen"
    if difference:
        raise ObstacleError(DIFFERENT_RUNTIME, f"its {what} is different: {difference}")


def unclaimed_or_own(obj: Obj | None, owner: Owner) -> Obj | None:
    if obj is None or owner.owns(obj):
        return obj
    other, what = Owner.of(obj), f"{obj['kind']} named {obj['metadata']['name']}"
    ours = other is not None and other.installation == owner.installation
    raise ObstacleError(
        "NameInUse",
        f"an earlier {what} has yet to be removed from it"
        if ours
        else f"it has a {what} that is not Roadstead's; rename one",
    )


def _check_kind_is_served(kind: JobKind, owner: Owner, cluster: KubeApi) -> None:
    try:
        cluster.list(kind.stored_as, owner.namespace, owner.selector)
    except NotFoundError:
        resource = kind.stored_as
        message = f"it has no CRD for {resource.kind} ({resource.api_version}); install it there"
        raise ObstacleError("MissingCRD", message) from None
    except ForbiddenError:
        message = (
            f"Roadstead has no rights on {kind.stored_as.full_name} there; apply this release's "
            "deploy/worker-cluster-rbac.yaml, or upgrade its agent's chart"
        )
        raise ObstacleError("MissingRights", message) from None


def _is_missing(need: str, owner: Owner, cluster: KubeApi) -> bool:
    """Another job's companion does not count, since it goes with that job."""
    resource, name = resolve(need)
    # Without the right to look, the pods will tell.
    with contextlib.suppress(ForbiddenError):
        found = cluster.get(resource, owner.namespace, name)
        return found is None or users_of(found, owner.installation) is not None
    return False
