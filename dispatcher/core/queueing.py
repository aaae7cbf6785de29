"""Whether a job can wait in its queue at all, and what it would take from it."""

import itertools
from collections.abc import Mapping
from dataclasses import dataclass

from cluster_adapters.names import CLUSTERS_ANNOTATION, QUEUE_LABEL
from cluster_adapters.pods import required_terms, satisfies, tolerates
from cluster_adapters.quantity import format_quantity, parse_quantity
from dispatcher.api.base import Cause
from dispatcher.api.dispatch import Dispatch
from dispatcher.api.queues import GlobalQueue, LocalQueue, ResourceFlavor, ResourceGroup
from dispatcher.api.workload import PodSet, PodSetAssignment, WorkloadSpec
from dispatcher.core.facts import ClusterView, permitted
from dispatcher.core.quota import Choices, Option, choose, nominal_quota

_MAX_OPTIONS = 256


@dataclass(frozen=True)
class QueueFacts:
    namespace: str
    namespace_labels: dict[str, str]
    local_queue: LocalQueue | None
    global_queue: GlobalQueue | None
    flavors: Mapping[str, ResourceFlavor]


class _RefusedError(Exception):
    def __init__(self, reason: str, message: str) -> None:
        self.cause = Cause(reason=reason, message=message)


def inactive(queue: GlobalQueue, flavors: Mapping[str, ResourceFlavor]) -> Cause | None:
    if contradiction := queue.spec.contradiction():
        return Cause(reason="InvalidQueue", message=f"GlobalQueue {queue.name}: {contradiction}.")
    named = (flavor.name for group in queue.spec.resource_groups for flavor in group.flavors)
    if missing := [name for name in named if name not in flavors]:
        return Cause(
            reason="UnknownFlavor",
            message=f"GlobalQueue {queue.name} names ResourceFlavor {', '.join(missing)}, which "
            "does not exist. Create it.",
        )
    return None


def assess(spec: WorkloadSpec, facts: QueueFacts) -> Choices | Cause:
    """The flavors that each pod set could take, or why no amount of waiting would help."""
    try:
        queue = _usable_queue(spec, facts)
        choices = tuple(_options(pods, queue, facts.flavors) for pods in spec.pod_sets)
    except _RefusedError as refusal:
        return refusal.cause
    if choose(choices, nominal_quota(queue), {}) is None:
        needs = describe_needs(choices, queue, beyond_quota=True)
        return Cause(
            reason="ExceedsQuota",
            message=f"It can never fit GlobalQueue {queue.name}: it needs "
            f"{needs}. Ask for less, or raise the quota.",
        )
    return choices


def no_cluster(
    spec: WorkloadSpec, dispatch: Dispatch, clusters: Mapping[str, ClusterView]
) -> Cause | None:
    allowed = permitted(clusters, dispatch, spec.clusters)
    if any(not cluster.obstacle for cluster in allowed):
        return None
    if not clusters:
        message = "No worker cluster is registered. Add one with `roadstead cluster add`."
    elif not allowed:
        narrowed = f" and the job's {CLUSTERS_ANNOTATION} annotation" if spec.clusters else ""
        message = (
            f"No registered cluster ({', '.join(sorted(clusters))}) matches the queue's dispatch "
            f"settings{narrowed}. Change them, or add the cluster."
        )
    else:
        obstacles = "; ".join(f"{c.name}: {c.obstacle.rstrip('.')}" for c in allowed)
        message = f"No cluster can take it now. {obstacles}."
    return Cause(reason="NoClusters", message=message)


def waiting_for_quota(choices: Choices, queue: GlobalQueue) -> Cause:
    """Says nothing that changes as other jobs come and go: each change would be a write."""
    message = f"It waits its turn in GlobalQueue {queue.name} for {describe_needs(choices, queue)}."
    return Cause(reason="WaitingForQuota", message=message)


def describe_needs(choices: Choices, queue: GlobalQueue, *, beyond_quota: bool = False) -> str:
    quota = nominal_quota(queue)
    needs: dict[tuple[str, str], int] = {}
    for options in choices:
        for key, amount in options[0].usage:
            needs[key] = needs.get(key, 0) + amount
    return (
        ", ".join(
            f"{format_quantity(amount, resource)} {resource} in flavor {flavor} "
            f"(quota {format_quantity(quota[flavor, resource], resource)})"
            for (flavor, resource), amount in needs.items()
            if not beyond_quota or amount > quota[flavor, resource]
        )
        or "no resources"
    )


def _usable_queue(spec: WorkloadSpec, facts: QueueFacts) -> GlobalQueue:
    local, queue = facts.local_queue, facts.global_queue
    if not spec.queue_name:
        raise _RefusedError("UnknownQueue", f"It names no queue. Give it a {QUEUE_LABEL} label.")
    if local is None:
        raise _RefusedError(
            "UnknownQueue",
            f"There is no LocalQueue {spec.queue_name} in namespace {facts.namespace}. Create it, "
            "or choose one from `roadstead get queues`.",
        )
    if queue is None:
        raise _RefusedError(
            "UnknownQueue",
            f"LocalQueue {local.name} feeds GlobalQueue {local.spec.target}, which does not exist. "
            "Create it.",
        )
    if cause := inactive(queue, facts.flavors):
        raise _RefusedError(cause.reason, cause.message)
    selector = queue.spec.namespace_selector
    if selector is None or not selector.matches(facts.namespace_labels):
        raise _RefusedError(
            "NamespaceNotAllowed",
            f"The namespaceSelector of GlobalQueue {queue.name} does not select namespace "
            f"{facts.namespace}. Label the namespace, or set the selector ({{}} selects all).",
        )
    return queue


def _options(
    pods: PodSet, queue: GlobalQueue, flavors: Mapping[str, ResourceFlavor]
) -> tuple[Option, ...]:
    covered = {name for group in queue.spec.resource_groups for name in group.covered_resources}
    amounts = {name: parse_quantity(value) * pods.count for name, value in pods.requests.items()}
    if "pods" in covered:
        amounts["pods"] = pods.count * 1000
    if uncovered := sorted(amounts.keys() - covered):
        raise _RefusedError(
            "ResourceNotCovered",
            f"It asks for {', '.join(uncovered)}, which GlobalQueue {queue.name} does not cover. "
            "Add that to the queue's coveredResources, or drop the request.",
        )
    groups = [g for g in queue.spec.resource_groups if amounts.keys() & set(g.covered_resources)]
    per_group = [_suitable_flavors(pods, group, flavors) for group in groups]
    combinations = itertools.islice(itertools.product(*per_group), _MAX_OPTIONS)
    options = tuple(
        _option(pods, amounts, groups, chosen) for chosen in combinations if _labels_agree(chosen)
    )
    if not options:
        raise _RefusedError(
            "NoMatchingFlavor",
            f"The flavors of its resources in GlobalQueue {queue.name} ask for different nodes. "
            "Put those resources in one resource group.",
        )
    return options


def _suitable_flavors(
    pods: PodSet, group: ResourceGroup, flavors: Mapping[str, ResourceFlavor]
) -> list[ResourceFlavor]:
    objections = {quotas.name: _objection(pods, flavors[quotas.name]) for quotas in group.flavors}
    if all(objections.values()):
        reasons = "; ".join(f"flavor {name} {why}" for name, why in objections.items())
        raise _RefusedError(
            "NoMatchingFlavor",
            f"No flavor suits its pods: {reasons}. Change the job or the flavor.",
        )
    return [flavors[name] for name, objection in objections.items() if not objection]


def _objection(pods: PodSet, flavor: ResourceFlavor) -> str | None:
    """Only the labels that the flavor sets are judged; the rest is up to the autoscaler."""
    labels = flavor.spec.node_labels
    for key, value in (pods.placement.get("nodeSelector") or {}).items():
        if labels.get(key, value) != value:
            return f"has {key}={labels[key]}, but the job's nodeSelector asks for {value}"
    terms = required_terms(pods.placement)
    if terms and not any(
        all(satisfies(labels, rule) for rule in term if rule["key"] in labels) for term in terms
    ):
        return "has node labels that the job's node affinity rules out"
    tolerations = [
        *(pods.placement.get("tolerations") or []),
        *(toleration.to_json() for toleration in flavor.spec.tolerations),
    ]
    for taint in flavor.spec.node_taints:
        if taint.effect != "PreferNoSchedule" and not tolerates(tolerations, taint.to_json()):
            return f"has the taint {taint.key}, which the job does not tolerate"
    return None


def _labels_agree(flavors: tuple[ResourceFlavor, ...]) -> bool:
    pairs = {pair for flavor in flavors for pair in flavor.spec.node_labels.items()}
    return len(pairs) == len(dict(pairs))


def _option(
    pods: PodSet,
    amounts: dict[str, int],
    groups: list[ResourceGroup],
    chosen: tuple[ResourceFlavor, ...],
) -> Option:
    return Option.of(
        PodSetAssignment(
            name=pods.name,
            count=pods.count,
            flavors={
                resource: flavor.name
                for group, flavor in zip(groups, chosen, strict=True)
                for resource in group.covered_resources
                if resource in amounts
            },
            resource_usage={
                name: format_quantity(amount, name) for name, amount in amounts.items()
            },
            node_labels={k: v for flavor in chosen for k, v in flavor.spec.node_labels.items()},
            tolerations=[t.to_json() for flavor in chosen for t in flavor.spec.tolerations],
        )
    )
