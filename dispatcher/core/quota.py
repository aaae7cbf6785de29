"""Quota arithmetic, in exact thousandths per flavor and resource."""

from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field

from cluster_adapters.quantity import parse_quantity
from dispatcher.api.queues import GlobalQueue
from dispatcher.api.workload import PodSetAssignment

FlavorResource = tuple[str, str]
Amounts = Mapping[FlavorResource, int]


@dataclass(frozen=True)
class Option:
    """One way to place a pod set. Options that take the same quota are equal."""

    usage: tuple[tuple[FlavorResource, int], ...]
    assignment: PodSetAssignment = field(compare=False)

    @classmethod
    def of(cls, assignment: PodSetAssignment) -> "Option":
        return cls(tuple(sorted(usage_of([assignment]).items())), assignment)


Choices = tuple[tuple[Option, ...], ...]
"""For each pod set, its options in order of preference."""


def nominal_quota(queue: GlobalQueue) -> dict[FlavorResource, int]:
    return {
        (flavor.name, quota.name): parse_quantity(quota.nominal_quota)
        for group in queue.spec.resource_groups
        for flavor in group.flavors
        for quota in flavor.resources
    }


def usage_of(assignments: Iterable[PodSetAssignment]) -> Counter[FlavorResource]:
    usage: Counter[FlavorResource] = Counter()
    for assignment in assignments:
        for resource, amount in assignment.resource_usage.items():
            usage[assignment.flavors.get(resource, ""), resource] += parse_quantity(amount)
    return usage


def fits(usage: Iterable[tuple[FlavorResource, int]], quota: Amounts, used: Amounts) -> bool:
    return all(
        not amount or used.get(key, 0) + amount <= quota.get(key, 0) for key, amount in usage
    )


def choose(choices: Choices, quota: Amounts, used: Amounts) -> list[int] | None:
    """For each pod set in turn, the first option that fits; None if one has none."""
    taken, chosen = Counter(used), []
    for options in choices:
        index = next(
            (i for i, option in enumerate(options) if fits(option.usage, quota, taken)), None
        )
        if index is None:
            return None
        taken.update(dict(options[index].usage))
        chosen.append(index)
    return chosen
