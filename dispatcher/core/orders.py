"""Orders follow from the recorded Workload alone, so any leader derives the same ones."""

from dataclasses import dataclass, replace

from cluster_adapters import names
from cluster_adapters.kinds.base import JobKind, PodChanges, Pods
from cluster_adapters.kube.objects import Obj, annotations_of
from cluster_adapters.ownership import Owner
from cluster_adapters.provisioning import RequestPlan, plan_requests
from dispatcher.api.workload import GrowthStage, Lane, LaneState, Workload, WorkloadStatus
from dispatcher.core.facts import ClusterView, Facts
from dispatcher.core.failover import lease_seconds
from dispatcher.core.intake import Defaults, completed_pod_sets
from dispatcher.core.results import wants_result
from workers.contract import Order, Resize, Verb

_REQUEST_WAS_SEEN = (
    LaneState.PROVISIONING,
    LaneState.OUT_OF_STOCK,
    LaneState.NO_AUTOSCALER,
    LaneState.PROVISIONED,
)


@dataclass(frozen=True)
class Directive:
    """An order without its manifests, which are built only when it has to be sent."""

    cluster: ClusterView
    lane: Lane
    verb: Verb
    revision: int


def retained_until(status: WorkloadStatus) -> float:
    assert status.result is not None
    return status.result.finished_at + (status.dispatch.retain_finished if status.dispatch else 0)


def directives(workload: Workload, facts: Facts) -> list[Directive]:
    status, found = workload.status, []
    for lane in status.clusters:
        cluster = facts.clusters.get(lane.name)
        if cluster is None or cluster.cut_off or lane.order is None:
            continue
        directive = Directive(cluster, lane, lane.order, lane.revision)
        if status.result and lane.order is not Verb.WITHDRAW and facts.job_shows_result:
            # The recorded result justifies this last order, so it needs no write of its own.
            over = workload.deleting or cluster.removing or facts.now >= retained_until(status)
            if over:
                directive = replace(directive, verb=Verb.WITHDRAW, revision=lane.revision + 1)
        found.append(directive)
    return found


def build_order(
    workload: Workload,
    directive: Directive,
    installation: str,
    kind: JobKind,
    job: Obj | None,
    defaults: Defaults,
) -> Order | None:
    """None if it needs the job's manifest and the job is gone."""
    lane = directive.lane
    owner = Owner(installation, *workload.key, workload.uid, lane.attempt, lane.serial)
    order = Order(
        verb=directive.verb,
        revision=directive.revision,
        owner=owner,
        cluster_uid=directive.cluster.uid,
        kind=kind.resource.full_name,
        job_name=workload.spec.job_ref.name,
        pod_sets=lane.pod_sets,
        requested=lane.state in _REQUEST_WAS_SEEN,
        copy_uid=lane.copy_uid,
        keep_result=wants_result(workload.status, lane),
        lease_until=lane.lease.expires_at if lane.lease else None,
        resize=_resize(workload.status, lane),
    )
    if order.resize and order.resize.latest == "Provision":
        return _with_growth(order, workload.status, kind, job, defaults) if job else None
    if directive.verb not in (Verb.PROVISION, Verb.PREPARE):
        return order
    return _with_manifests(order, workload.status, kind, job, defaults) if job else None


def _resize(status: WorkloadStatus, lane: Lane) -> Resize | None:
    resize, admission, growth = Resize(growths=lane.growths or 0), status.admission, status.growth
    if admission and lane.order is Verb.START:
        resize.size, resize.number = admission.size, admission.resizes or 0
        if growth and growth.stage is not GrowthStage.WAITING:
            resize.latest = "Keep" if growth.stage is GrowthStage.STARTING else "Provision"
            resize.requested = growth.requested
    return resize if resize.number or resize.growths else None


def _with_growth(
    order: Order, status: WorkloadStatus, kind: JobKind, job: Obj, defaults: Defaults
) -> Order:
    assert status.growth is not None
    assert order.resize is not None
    more = [replace(p, count=status.growth.pods) for p in completed_pod_sets(kind, job, defaults)]
    plan = _plan(order, status, job, more, first_index=order.pod_sets + order.resize.growths - 1)
    return order.model_copy(update={"templates": plan.templates, "requests": plan.requests})


def _with_manifests(
    order: Order, status: WorkloadStatus, kind: JobKind, job: Obj, defaults: Defaults
) -> Order:
    assert status.admission is not None
    assert status.dispatch is not None
    if status.admission.size:
        job = kind.resized(job, status.admission.size)
    plan = _plan(order, status, job, completed_pod_sets(kind, job, defaults))
    manifest = None
    if order.verb is Verb.PREPARE:
        consuming = {
            name: replace(change, annotations=order.owner.annotations | plan.consume.get(name, {}))
            for name, change in _pod_changes(order, status).items()
        }
        manifest = kind.make_copy(
            job, order.owner, consuming, lease_seconds(status.dispatch.failover)
        )
    return order.model_copy(
        update={"templates": plan.templates, "requests": plan.requests, "manifest": manifest}
    )


def _pod_changes(order: Order, status: WorkloadStatus) -> dict[str, PodChanges]:
    assert status.admission is not None
    return {
        pods.name: PodChanges(pods.node_labels, pods.tolerations, order.owner.labels)
        for pods in status.admission.pod_set_assignments
    }


def _plan(
    order: Order, status: WorkloadStatus, job: Obj, pod_sets: list[Pods], first_index: int = 0
) -> RequestPlan:
    assert status.dispatch is not None
    provisioning = status.dispatch.provisioning
    own_parameters = {
        key.removeprefix(names.PARAMETER_ANNOTATION_PREFIX): value
        for key, value in annotations_of(job).items()
        if key.startswith(names.PARAMETER_ANNOTATION_PREFIX)
    }
    return plan_requests(
        order.owner,
        pod_sets,
        _pod_changes(order, status),
        class_name=provisioning.class_name,
        parameters=(provisioning.parameters or {}) | own_parameters,
        managed_resources=provisioning.managed_resources or (),
        first_index=first_index,
    )
