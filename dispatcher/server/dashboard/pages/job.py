"""One job: its races, why it is where it is, and its trace."""

import math
from collections.abc import Callable, Iterable
from enum import StrEnum

from pydantic import BaseModel, RootModel

from cluster_adapters.kube.objects import Obj
from dispatcher.api.explanation import Explanation
from dispatcher.api.history import StoredWorkload
from dispatcher.api.workload import Phase, Workload
from dispatcher.client.addresses import DASHBOARD_PATH
from dispatcher.client.why import explain_stored
from dispatcher.core.clusters.health import cluster_views
from dispatcher.core.explain.flavors import flavors_in_words
from dispatcher.core.explain.why import explain
from dispatcher.core.history.cost.bill import Total
from dispatcher.core.history.trace import waterfall
from dispatcher.server.dashboard.pages.paging import Word
from dispatcher.server.dashboard.queue_standing import add_standing
from dispatcher.server.dashboard.rows import RaceRow, Row, row_of
from dispatcher.server.dashboard.viewer_snapshot import ViewerSnapshot
from workers.protocol.spans import WORKER, Span

STORED_PAGE_PATH = f"{DASHBOARD_PATH}/stored-job"


class Action(StrEnum):
    HOLD = "hold"
    RELEASE = "release"
    CANCEL = "cancel"
    RERUN = "rerun"


class JobQuery(BaseModel):
    namespace: Word
    name: Word
    uid: Word = ""
    """The Workload's. Default: the newest job of that name."""


def job_page(
    visible: ViewerSnapshot, query: JobQuery, read: Callable[[Row], Workload | None]
) -> Obj:
    """A job that the viewer may not list looks like one that does not exist."""
    named = (r for r in visible.rows if r.name == query.name and r.namespace == query.namespace)
    known = next((row for row in named if query.uid in ("", row.uid)), None)
    if not (workload := read(known) if known else None):
        return {"job": None}
    row = row_of(workload)
    why = explain(workload, cluster_views(visible.clusters), visible.now, visible.outage)
    if visible.outlined:
        # Its place in line and its cost depend on the others.
        return _details(workload, row, why) | {"actions": _actions(workload)}
    if row.phase is Phase.PENDING:
        add_standing(why, workload, row, visible)
    cost = visible.bill(math.inf).by_job[row.uid] if row.idle_nodes else Total()
    return _details(workload, row, why) | {"cost": cost.to_json(), "actions": _actions(workload)}


def stored_job_page(stored: StoredWorkload) -> RootModel[Obj]:
    """The same for a job that has left the manager."""
    workload = stored.workload
    details = _details(workload, row_of(workload), explain_stored(workload))
    return RootModel(details | {"actions": [Action.RERUN]})


def _actions(workload: Workload) -> list[Action]:
    if workload.status.result:
        return [Action.RERUN]
    if workload.deleting:
        return []
    return [Action.HOLD if workload.spec.active else Action.RELEASE, Action.CANCEL]


def _details(workload: Workload, row: Row, why: Explanation) -> Obj:
    spans = waterfall(workload)
    return {
        "job": row.to_json() | {"flavor": flavors_in_words(workload.status)},
        "why": why.to_json(),
        "lanes": lanes(row.race_rows),
        "traceId": spans[0][1].trace_id,
        "spans": [_span(depth, span) for depth, span in spans],
    }


def lanes(race_rows: Iterable[RaceRow]) -> list[Obj]:
    return [race_row._asdict() for race_row in sorted(race_rows)]


def _span(depth: int, span: Span) -> Obj:
    fields = ("attempt", "cluster", "outcome", "reason")
    return {
        "id": span.span_id,
        "depth": depth,
        "name": span.name,
        "byWorker": span.service == WORKER,
        "start": span.start,
        "end": span.end,
    } | {field: span.attributes.get(f"roadstead.{field}", "") for field in fields}
