"""The list of jobs."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import Annotated, Any

from pydantic import Field

from cluster_adapters.kube.objects import Obj
from dispatcher.api.workload import Phase
from dispatcher.core.explain.start import start_in
from dispatcher.server.dashboard.pages.paging import ListQuery, Word, one_page
from dispatcher.server.dashboard.queue_standing import places
from dispatcher.server.dashboard.rows import Relation, Row, size_in_words
from dispatcher.server.dashboard.viewer_snapshot import ViewerSnapshot

_MOST_CHOICES = 200
_PHASES = list(Phase)
_SORT_KEYS: dict[str, Callable[[Row], Any]] = {
    "name": attrgetter("name", "namespace"),
    "queue": attrgetter("queue"),
    "cluster": lambda row: (not row.cluster, row.cluster),
    "size": lambda row: row.size or (),
    "submitted": attrgetter("submitted_at", "submit_order"),
}
_NEWEST_FIRST = "-submitted"


class JobsQuery(ListQuery):
    phase: Phase | None = None
    namespace: Word = ""
    queue: Word = ""
    cluster: Word = ""
    group: Word = ""
    relation: Relation | None = None
    """To the cluster. Default: the job runs or has ended there."""
    sort: Annotated[str, Field(pattern=f"^(-?(phase|{'|'.join(_SORT_KEYS)}))?$")] = ""
    """A minus reverses it."""


def jobs_page(visible: ViewerSnapshot, query: JobsQuery) -> Obj:
    rows = visible.rows
    filters = {"namespace": query.namespace, "queue": query.queue, "cluster": query.cluster}
    choices = {field: {getattr(row, field) for row in rows} - {""} for field in filters}
    choices["cluster"] |= {cluster.name for cluster in visible.clusters}
    if query.group or any(row.group for row in rows):
        filters["group"], choices["group"] = query.group, {row.group for row in rows} - {""}
    if query.relation:
        rows = [row for row in rows if _is_related(row, filters["cluster"], query.relation)]
        del filters["cluster"]
    for field, value in filters.items():
        if value:
            rows = [row for row in rows if getattr(row, field) == value]
    if query.words:
        rows = [row for row in rows if query.finds(_searched(row))]
    phases = count_phases(rows)
    if query.phase:
        rows = [row for row in rows if row.phase is query.phase]
    sort = query.sort or ("phase" if query.phase is Phase.PENDING else _NEWEST_FIRST)
    rows = _sorted(rows, sort, visible)
    groups = {} if query.group or query.words else _groups(rows)
    firsts = [row for row in rows if groups.get((row.namespace, row.group), [row])[0] is row]
    shown, paging = one_page(firsts, query.page)
    jobs = listed(shown, visible)
    for row, job in zip(shown, jobs, strict=True):
        if members := groups.get((row.namespace, row.group)):
            clusters = sorted({member.cluster for member in members} - {""})
            job |= {"members": count_phases(members), "cluster": ", ".join(clusters)}
    return {
        "jobs": jobs,
        "paging": paging,
        "sort": sort,
        "phases": phases,
        "choices": {field: sorted(values)[:_MOST_CHOICES] for field, values in choices.items()},
    }


def _groups(rows: Sequence[Row]) -> dict[tuple[str, str], list[Row]]:
    """Those with several of the rows. Each is listed once, where its first member stands."""
    groups = defaultdict[tuple[str, str], list[Row]](list)
    for row in rows:
        if row.group:
            groups[row.namespace, row.group].append(row)
    return {key: members for key, members in groups.items() if len(members) > 1}


def count_phases(rows: Sequence[Row]) -> dict[str, int]:
    counts = Counter(row.phase for row in rows)
    return {phase.value: counts[phase] for phase in Phase}


def listed(shown: Sequence[Row], visible: ViewerSnapshot) -> list[Obj]:
    """`superseded` marks a job whose name alone would lead to a newer one."""
    place_of, names = places(visible, shown), {row.name for row in shown}
    newest = {(r.namespace, r.name): r for r in reversed(visible.rows) if r.name in names}
    return [
        row.to_json()
        | {
            "position": place_of[row.uid].local_queue if row.uid in place_of else None,
            "starts": _starts(row, visible),
            "superseded": newest[row.namespace, row.name] is not row,
        }
        for row in shown
    ]


def _starts(row: Row, visible: ViewerSnapshot) -> str:
    start = start_in(row.phase, row.reason, row.start_estimate, visible.now)
    return start.brief if start and not visible.outage else ""


def _is_related(row: Row, cluster: str, wanted: Relation) -> bool:
    return any(how is wanted and cluster in ("", name) for name, how in row.relations())


def _sorted(rows: Sequence[Row], sort: str, visible: ViewerSnapshot) -> Sequence[Row]:
    if sort == _NEWEST_FIRST:
        return rows
    field = sort.removeprefix("-")
    place_of = places(visible, rows) if field == "phase" else {}

    def by_phase(row: Row) -> Any:
        return _PHASES.index(row.phase), place_of.get(row.uid, (math.inf,)), not row.troubled

    return sorted(rows, key=_SORT_KEYS.get(field, by_phase), reverse=field != sort)


def _searched(row: Row) -> str:
    where = f"{row.namespace}/{row.queue} {row.cluster} {size_in_words(row.size)}"
    return f"{row.namespace}/{row.name} {row.kind} {row.phase} {row.reason} {where}"
