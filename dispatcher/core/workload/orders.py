"""The orders that the recorded Workload justifies, which any leader can derive."""

from dataclasses import dataclass, replace

from cluster_adapters import names
from cluster_adapters.capacity.providers import FREE_ROOM, PLACEHOLDERS
from cluster_adapters.companions import digest, portable
from cluster_adapters.kube.objects import Obj
from cluster_adapters.ownership import Owner
from dispatcher.api.overrides import Overrides
from dispatcher.api.workload import GrowthStage, Lane, LaneState, Phase, Workload, WorkloadStatus
from dispatcher.core.jobs.intake import completed_pod_sets, digest_of
from dispatcher.core.state import alternatives
from dispatcher.core.state.decision_input import ClusterView, DecisionInput, Grant
from dispatcher.core.state.overrides import JobOverrides
from dispatcher.core.workload.manifests import Manifests
from dispatcher.core.workload.manifests import Source as Source
from dispatcher.core.workload.preempting import PREEMPTED
from dispatcher.core.workload.results import progress_for, wants_result
from dispatcher.core.workload.serving.companions import is_dropped
from workers.protocol.messages import Companion, Order, Resize, Verb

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
    now: float = 0.0
    may_prepare: bool = False
    begins_race: bool = False
    """No earlier leader can have sent an order of this race."""


def retained_until(status: WorkloadStatus) -> float:
    assert status.result is not None
    return status.result.finished_at + (status.dispatch.retain_finished if status.dispatch else 0)


def directives(
    workload: Workload, inputs: DecisionInput, decided: WorkloadStatus
) -> list[Directive]:
    """`decided` may be unwritten. It only picks, of the lanes that may prepare, one that does."""
    status, found = workload.status, []
    begins_race = isinstance(inputs.verdict, Grant) and not status.move
    for lane in status.clusters:
        cluster = inputs.clusters.get(lane.name)
        if cluster is None or cluster.cut_off or lane.order is None:
            continue
        may_prepare = lane.may_prepare and _is_to_prepare(status, decided.lane(lane.name))
        directive = Directive(
            cluster, lane, lane.order, lane.revision, inputs.now, may_prepare, begins_race
        )
        if status.result and lane.order is not Verb.WITHDRAW and inputs.job_shows_result:
            # The recorded result justifies this last order, so it needs no write of its own.
            over = workload.deleting or cluster.removing or inputs.now >= retained_until(status)
            if over:
                directive = replace(directive, verb=Verb.WITHDRAW, revision=lane.revision + 1)
        found.append(directive)
    return found


def companions_to_read(workload: Workload, directive: Directive) -> list[str]:
    """The companions that the order needs. Never a Secret, which workers read themselves."""
    needs_them = workload.spec.serving or workload.status.phase is Phase.ADMITTED
    starting = directive.verb is Verb.START and needs_them
    if not starting and directive.verb not in (Verb.PROVISION, Verb.PREPARE):
        return []
    named = (each for each in directive.lane.companions or [] if not is_dropped(workload, each))
    return [each for each in named if not each.startswith("Secret/")]


def build_order(
    workload: Workload, directive: Directive, installation: str, source: Source
) -> Order | None:
    """The full order. None if it needs the job's manifest, or overrides, and those are gone."""
    lane = directive.lane
    owner = Owner(installation, *workload.key, workload.uid, lane.attempt, lane.serial)
    finished_there = bool(workload.status.result) and workload.status.cluster_name == lane.name
    order = Order(
        verb=directive.verb,
        revision=directive.revision,
        owner=owner,
        cluster_uid=directive.cluster.uid,
        kind=source.kind.resource.full_name,
        job_name=workload.spec.job_ref.name,
        pod_sets=lane.pod_sets,
        version=2 if lane.provider is PLACEHOLDERS else 1,
        capacity_provider=lane.provider.name,
        by_free_room=lane.provider is FREE_ROOM,
        requested=lane.state in _REQUEST_WAS_SEEN or bool(lane.overdue or lane.renewals),
        renewals=lane.renewals or {},
        overdue=bool(lane.overdue),
        copy_uid=lane.copy_uid,
        may_have_copy=bool(lane.copy_uid) or lane.prepared_serial == lane.serial,
        may_prepare=directive.may_prepare,
        keep_result=wants_result(workload.status, lane),
        await_logs=finished_there and not source.has_successor,
        preempted=workload.status.reason == PREEMPTED,
        progress=progress_for(workload, lane, directive.verb),
        lease_until=lane.lease.expires_at if lane.lease else None,
        traced=directive.revision == lane.revision,
        resize=_resize(workload.status, lane),
        companions=[
            _companion(each, workload, source, directive) for each in lane.companions or []
        ],
    )
    growing = order.resize is not None and order.resize.latest == "Provision"
    if workload.spec.serving and directive.verb is Verb.START:
        return _for_service(order, workload.status, directive, source, growing=growing)
    if not growing and directive.verb not in (Verb.PROVISION, Verb.PREPARE):
        return order
    overrides = _overrides_of(lane, directive.cluster, owner.namespace, growing=growing)
    if source.job is None or overrides is None:
        return None
    status = alternatives.status_on(workload.status, lane)
    if directive.cluster.creates_namespaces:
        labels = source.namespace_labels.items()
        security = {key: value for key, value in labels if key.startswith(names.POD_SECURITY)}
        order = order.model_copy(update={"namespace_labels": security})
    first_index = lane.first_index or 0
    manifests = Manifests(order, status, directive.cluster, source, overrides, first_index)
    if growing:
        return order.model_copy(update=manifests.for_growth())
    further = _for_further_flavors(workload, directive, installation, source)
    return order.model_copy(update=manifests.for_race(first_index) | further)


def _is_to_prepare(status: WorkloadStatus, decided: Lane | None) -> bool:
    chosen = decided is not None and decided.order is Verb.PREPARE
    return (chosen or prepares_alone(status)) and not copy_could_change(status)


def prepares_alone(status: WorkloadStatus) -> bool:
    """Only one cluster is allowed a copy, so it need not wait to be chosen."""
    return sum(lane.may_prepare or lane.order is Verb.PREPARE for lane in status.clusters) == 1


def copy_could_change(status: WorkloadStatus) -> bool:
    """Another flavor may yet win, or an earlier copy report more progress."""
    return bool(status.alternatives) or any(lane.copy_uid for lane in status.clusters)


def _for_service(
    order: Order, status: WorkloadStatus, directive: Directive, source: Source, *, growing: bool
) -> Order | None:
    """Nothing is built from a manifest other than the one that the quota was charged for."""
    admission = status.growth.target if growing and status.growth else status.admission
    if not (admission and admission.serving and (growing or admission.serving.undelivered)):
        return order
    kind, job = source.kind, source.job
    valid = job and completed_pod_sets(kind, job, source.defaults)
    if not (job and valid and digest_of(kind, job) == admission.job_digest):
        return None if growing else order
    lane, status = directive.lane, status.model_copy(update={"admission": admission})
    overrides = _overrides_of(lane, directive.cluster, order.owner.namespace, growing=True)
    assert overrides is not None
    manifests = Manifests(
        order, status, directive.cluster, source, overrides, lane.first_index or 0
    )
    return order.model_copy(update=manifests.for_growth() if growing else manifests.for_update())


def _overrides_of(
    lane: Lane, cluster: ClusterView, namespace: str, *, growing: bool
) -> JobOverrides | None:
    """Those of the lane's serial, so that its requests and its copy agree."""
    present = cluster.overrides_for(namespace)
    if present.digest == lane.overrides_digest:
        return present
    return JobOverrides(Overrides.model_validate(lane.overrides or {})) if growing else None


def _for_further_flavors(
    workload: Workload, directive: Directive, installation: str, source: Source
) -> Obj:
    status, lane = workload.status, directive.lane
    if not (status.alternatives and status.admission):
        return {}
    orders = {}
    for alternative, own in alternatives.requests_on(status, lane.name):
        within = workload.model_copy(update={"status": alternatives.status_in(status, alternative)})
        carried = own.model_copy(update={"serial": lane.serial})
        part = Directive(directive.cluster, carried, Verb.PROVISION, own.revision)
        orders[own.first_index] = build_order(within, part, installation, source)
    # Each choice of flavors has as many indexes as the job has pod sets.
    step, wanted = len(status.admission.pod_set_assignments), {lane.first_index or 0, *orders}
    unwanted = [index for index in range(lane.pod_sets) if index - index % step not in wanted]
    return {"alternatives": orders, "unwanted": unwanted}


def _companion(
    reference: str, workload: Workload, source: Source, directive: Directive
) -> Companion:
    obj = source.companions.get(reference)
    return Companion(
        reference=reference,
        digest=digest(obj) if obj else None,
        manifest=portable(obj) if obj and directive.verb is Verb.START else None,
        pinned=(workload.spec.companion_fingerprints or {}).get(reference),
        read_at=directive.now if workload.spec.serving else None,
        dropped=is_dropped(workload, reference),
    )


def _resize(status: WorkloadStatus, lane: Lane) -> Resize | None:
    resize, admission, growth = Resize(growths=lane.growths or 0), status.admission, status.growth
    if admission and lane.order is Verb.START:
        resize.size, resize.number = admission.size, admission.resizes or 0
        if admission.serving and not admission.serving.undelivered:
            resize.replicas = admission.serving.replicas
        if growth and growth.stage is not GrowthStage.WAITING:
            resize.width = growth.width
            resize.latest = "Keep" if growth.stage is GrowthStage.STARTING else "Provision"
            resize.requested = growth.requested
    return resize if resize.number or resize.growths else None
