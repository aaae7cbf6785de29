"""One page of the jobs that `get workloads` shows."""

import math
from dataclasses import dataclass

from cluster_adapters.kube.objects import Key
from dispatcher.client.workload_list import Summary

PAGE_SIZE = 50


@dataclass(frozen=True)
class Page:
    rows: list[list[Summary]]
    """The members of a group share one."""
    number: int
    pages: int
    total: int


def page_of(summaries: list[Summary], size: int, number: int, *, by_group: bool) -> Page:
    """The first has the newest. Each is by namespace and submission. A size of 0 means all."""
    grouped: dict[tuple[Key, bool], list[Summary]] = {}
    for each in sorted(summaries, key=lambda each: (each.submitted, each.order)):
        in_group = by_group and bool(each.group)
        row = (each.namespace, each.group if in_group else each.name), in_group
        grouped.setdefault(row, []).append(each)
    rows, size = list(grouped.values())[::-1], size or len(grouped) or 1
    shown = rows[(number - 1) * size : number * size]
    return Page(sorted(shown), number, math.ceil(len(rows) / size), len(rows))
