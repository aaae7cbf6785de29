"""`roadstead get workloads`."""

import contextlib
import time
from collections.abc import Iterable, Mapping

from rich.text import Text

from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import Key, Obj
from dispatcher.api.starts import Start
from dispatcher.api.workload import Lane, Workload
from dispatcher.cli.options import Format
from dispatcher.cli.render.cost import in_words
from dispatcher.cli.render.groups import counted_row, group_rows, print_members
from dispatcher.cli.render.output import (
    age,
    note,
    print_json,
    print_list,
    print_records,
    print_table,
    say,
    state,
    tidy,
)
from dispatcher.client.control.listing import Filter, matching_jobs, matching_workloads
from dispatcher.client.control.paging import PAGE_SIZE, Page, page_of
from dispatcher.client.cost import cost_of
from dispatcher.client.jobs import NoSuchJobError, find_job
from dispatcher.client.manager import Manager
from dispatcher.client.queues import read_positions
from dispatcher.client.workload_list import MANY, WorkloadList
from dispatcher.core.explain.flavors import flavors_in_words
from dispatcher.core.explain.start import start_of

LANE_HEADERS = ("CLUSTER", "STATE", "DETAIL")
_HEADERS = (
    *("NAMESPACE", "NAME", "QUEUE", "PHASE", "READY", "CLUSTER", "ADDRESS", "ATTEMPT", "AGE"),
    *("POSITION", "STARTS", "FLAVOR", "MESSAGE"),
)


def print_workloads(
    manager: Manager,
    listed: WorkloadList,
    wanted: Filter,
    output: Format,
    limit: int | None = None,
    page_number: int | None = None,
) -> None:
    namespace, as_json = listed.namespace, output is Format.JSON
    matching = matching_workloads(manager, listed, wanted)
    if not matching and not as_json:
        where = f" in namespace {namespace}; -A shows all" if namespace else ""
        note(f"No {'such ' if wanted.narrows else ''}workloads{where}.")
        return
    if limit is None:
        limit = PAGE_SIZE if page_number or (len(matching) > MANY and not as_json) else 0
    by_group = not (as_json or wanted.selector or wanted.phase)
    page = page_of(matching, limit, page_number or 1, by_group=by_group)
    groups = {row[0].key: row for row in page.rows if by_group and row[0].group}
    counted = groups if listed.many else {}
    stored = listed.read([each for row in page.rows if row[0].key not in counted for each in row])
    workloads = [workload for workload, _ in stored]
    positions, starts = read_positions(manager, workloads, listed), _starts(manager, workloads)
    if as_json:
        print_list(_with_place(obj, workload, positions, starts) for workload, obj in stored)
    else:
        rows = {each.key: _workload_row(each, positions, starts) for each in workloads}
        shared = group_rows(manager, namespace, workloads) if groups and not counted else {}
        shared |= {key: counted_row(members) for key, members in counted.items()}
        _print_rows([each.key for row in page.rows for each in row], rows, shared, namespace)
    if page.pages > 1 or page.number > 1:
        note(_about(page))


def _print_rows(
    keys: list[Key], rows: Mapping[Key, Obj], groups: Mapping[Key, Obj], namespace: str
) -> None:
    shown: dict[tuple[str, ...], Obj] = {}
    for key in keys:
        if group := groups.get(key):
            shown["group", group["NAMESPACE"], group["NAME"]] = dict.fromkeys(_HEADERS, "") | group
        elif key in rows:
            shown[key] = rows[key]
    if shown:
        print_records(
            list(shown.values()), _needless(shown.values()) + ["NAMESPACE"] * bool(namespace)
        )


def _about(page: Page) -> str:
    if page.number > page.pages:
        return f"There is no page {page.number}. The last is {max(page.pages, 1)}."
    older = f"--page {page.number + 1} shows older ones, and " if page.number < page.pages else ""
    return (
        f"This is page {page.number} of {page.pages:,}, with {len(page.rows):,} of "
        f"{page.total:,} rows. {older}--limit 0 shows all."
    )


def print_workload(
    manager: Manager, namespace: str, name: str, output: Format, wanted: Filter
) -> None:
    if wanted.narrows:
        if (jobs := matching_jobs(manager, namespace, name, wanted)) or output is Format.JSON:
            print_members(jobs, output, whole=False)
        else:
            note(f"No such jobs in {name}.")
        return
    try:
        workload = find_job(manager, namespace, name).require_workload()
    except NoSuchJobError:
        print_members(
            matching_jobs(manager, namespace, name, wanted), output, whole="[" not in name
        )
        return
    positions = read_positions(manager, [workload], WorkloadList(manager.client, namespace))
    cost, starts = cost_of(manager, workload).total, _starts(manager, [workload])
    if output is Format.JSON:
        obj = manager.client.call("GET", Workload.resource.path(*workload.key))
        shown = tidy(_with_place(obj, workload, positions, starts))
        print_json(shown | {"costEstimate": cost.to_json()})
        return
    row = _workload_row(workload, positions, starts)
    print_records([row], _needless([row]))
    if workload.status.clusters:
        say("")
        print_table(LANE_HEADERS, map(lane_row, workload.status.clusters))
    if cost.charged:
        say(f"\nEstimated for its lost races: {in_words(cost)}.")
    for condition in workload.status.conditions:
        if condition.message:
            say(f"\n{condition.type}: {condition.message}")


def lane_row(lane: Lane) -> tuple[str, Text, str]:
    detail = lane.message or (lane.choice.message if lane.choice else "")
    return lane.name, state(lane.state), detail


def _starts(manager: Manager, workloads: Iterable[Workload]) -> dict[str, Start]:
    """By UID. The recorded estimates are void while nothing is dispatched."""
    with contextlib.suppress(ForbiddenError):
        if problem := manager.service_problem():
            note(f"This may be out of date. {problem}", "yellow")
            return {}
    now = time.time()
    return {workload.uid: start for workload in workloads if (start := start_of(workload, now))}


def _with_place(
    obj: Obj, workload: Workload, positions: Mapping[str, Obj], starts: Mapping[str, Start]
) -> Obj:
    start = starts.get(workload.uid)
    added = {"position": positions.get(workload.uid), "start": start and start.to_json()}
    return obj | {name: value for name, value in added.items() if value}


def _needless(rows: Iterable[Obj]) -> list[str]:
    return [] if any(row["READY"] for row in rows) else ["READY", "ADDRESS"]


def _workload_row(
    workload: Workload, positions: Mapping[str, Obj], starts: Mapping[str, Start]
) -> Obj:
    spec, status, places = workload.spec, workload.status, positions.get(workload.uid, {}).items()
    serving = status.serving
    return {
        "NAMESPACE": workload.metadata.namespace,
        "NAME": spec.job_ref.name,
        "QUEUE": spec.queue_name,
        "PHASE": state(status.phase),
        "READY": serving.readiness if serving else "-" * bool(spec.serving),
        "CLUSTER": serving.cluster_name if serving else status.cluster_name,
        "ADDRESS": (serving and serving.address) or "",
        "ATTEMPT": status.attempt,
        "AGE": age(time.time() - spec.submitted_at),
        "POSITION": ", ".join(f"{place} {scope.removesuffix('Queue')}" for scope, place in places),
        "STARTS": start.brief if (start := starts.get(workload.uid)) else "",
        "FLAVOR": flavors_in_words(status),
        "MESSAGE": status.message or status.reason,
    }
