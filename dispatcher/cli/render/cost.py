"""`roadstead cost`, and the line about cost in `get workloads NAME`."""

from typing import TYPE_CHECKING

from dispatcher.api.time_range import utc
from dispatcher.cli.options import Format
from dispatcher.cli.render.output import print_json, print_table, say, warn
from dispatcher.cli.render.usage import in_money
from dispatcher.core.history.cost.bill import Total

if TYPE_CHECKING:
    from dispatcher.client import Client

_MOST_JOBS = 10
_HEADERS = ("IDLE NODE-MIN", "CHARGED", "REUSED", "MONEY")


def print_cost(client: "Client", name: str | None, seconds: float, output: Format) -> None:
    cost = client.cost(name, seconds=seconds)
    if cost.without_history:
        warn(f"Jobs that have been deleted are not counted. {cost.without_history}")
    if output is Format.JSON:
        print_json(cost.to_json())
        return
    where = f" in namespace {client.namespace}" if client.namespace else ""
    fleet = f"races lost{where} since {utc(cost.since)} UTC"
    say(f"Estimated for {f'the lost races of {name}' if name else fleet}: {in_words(cost.total)}.")
    jobs = [("/".join(job), total) for job, total in cost.jobs]
    tables = {"GLOBAL QUEUE": cost.queues, "CLUSTER": cost.clusters, "JOB": jobs[:_MOST_JOBS]}
    for header, totals in tables.items() if jobs else ():
        say("")
        print_table((header, *_HEADERS), ((name, *_cells(total)) for name, total in totals))
    if len(jobs) > _MOST_JOBS:
        say(f"and {len(jobs) + cost.more_jobs - _MOST_JOBS} more; see -o json", "dim")


def in_words(total: Total) -> str:
    words = f"{total.idle:.1f} idle node-minutes"
    if total.reused:
        words += f", after {total.reused:.1f} were reused"
    return f"{words}, costing {_money(total)}" if total.costs else words


def _cells(total: Total) -> tuple[str, ...]:
    return f"{total.idle:.1f}", f"{total.charged:.1f}", f"{total.reused:.1f}", _money(total)


def _money(total: Total) -> str:
    if not total.costs:
        return "no price"
    rest = f" plus {total.unpriced:.1f} node-minutes with no price" if total.unpriced > 0.05 else ""
    return f"{in_money(total.costs)}{rest}"
