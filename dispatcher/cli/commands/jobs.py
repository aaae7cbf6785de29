"""Day-to-day commands."""

from enum import StrEnum
from typing import Annotated

import typer

from dispatcher.cli.options import (
    TARGET,
    DryRun,
    Files,
    Format,
    Namespace,
    Output,
    Recursive,
    Selector,
    seconds_of,
)

app = typer.Typer()


class Listing(StrEnum):
    WORKLOADS = "workloads"
    QUEUES = "queues"
    CLUSTERS = "clusters"


class CopyFormat(StrEnum):
    YAML = "yaml"
    JSON = "json"


def _listing(word: str) -> Listing:
    plural = word.lower().removesuffix("s") + "s"
    if plural not in (*Listing, "jobs"):
        raise typer.BadParameter(f"choose one of {', '.join(Listing)}")
    return Listing.WORKLOADS if plural == "jobs" else Listing(plural)


@app.command()
def submit(
    files: Files,
    recursive: Recursive = False,
    namespace: Namespace = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="The LocalQueue. Default: the job's label.")
    ] = None,
    wait: Annotated[
        bool, typer.Option("--wait", help="Show the race live, and exit with the jobs' result.")
    ] = False,
    timeout: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Give up waiting after this long.")
    ] = None,
    dry_run: DryRun = False,
    cluster: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="With --dry-run: print the jobs as they would be there."),
    ] = None,
    output: Annotated[
        CopyFormat | None,
        typer.Option("-o", "--output", help="Print the jobs, and all else to standard error."),
    ] = None,
) -> None:
    """Submit jobs from unchanged manifests.

    If it is interrupted, the same command submits the rest. A service that exists is updated.
    """
    from dispatcher.cli.render.live import follow, warn_if_unattended
    from dispatcher.cli.render.output import aside, warn
    from dispatcher.cli.render.submit import print_copies, print_dry_run, print_jobs, submit_all
    from dispatcher.client.submission.manifests import read_manifests
    from dispatcher.client.submission.submit import NOTHING_SUBMITTED

    if cluster is not None and not (dry_run and cluster):
        raise typer.BadParameter(
            "--cluster NAME goes with --dry-run. To choose where a job runs, give it the "
            "annotation roadstead.io/clusters"
        )
    seconds = seconds_of(timeout) if timeout else None
    try:
        manifests = read_manifests(files, recursive=recursive, skipped=warn)
        client = TARGET.client(namespace)
        submissions = client.prepare(*manifests, queue=queue)
    except KeyboardInterrupt:
        warn(f"Interrupted. {NOTHING_SUBMITTED}")
        raise
    if cluster:
        copies = [client.copy_on(each, cluster) for each in submissions]
        print_copies(submissions, copies, cluster, as_json=output is CopyFormat.JSON)
        return
    as_json = output is CopyFormat.JSON
    if dry_run:
        with aside(bool(output)):
            print_dry_run(submissions, client.estimate(submissions))
        if output:
            print_jobs(
                [(s.kind, s.earlier_job or s.job or {}) for s in submissions], as_json=as_json
            )
        return
    with aside(bool(output)):
        created = submit_all(client.manager, submissions)
    if output:
        print_jobs(created, as_json=as_json)
    if wait:
        with aside(bool(output)):
            raise typer.Exit(0 if follow(client.manager, created, seconds) else 1)
    warn_if_unattended(client.manager)


@app.command()
def get(
    what: Annotated[Listing, typer.Argument(metavar="workloads|queues|clusters", parser=_listing)],
    name: Annotated[str | None, typer.Argument(help="Just this job, queue or cluster.")] = None,
    namespace: Namespace = None,
    all_namespaces: Annotated[
        bool, typer.Option("-A", "--all-namespaces", help="Workloads of every namespace.")
    ] = False,
    selector: Selector = None,
    phase: Annotated[
        list[str] | None,
        typer.Option("--phase", metavar="PHASE", help="Only in these phases, as in Pending,Held."),
    ] = None,
    queue: Annotated[
        str | None, typer.Option(metavar="NAME", help="Only in this LocalQueue.")
    ] = None,
    mine: Annotated[bool, typer.Option("--mine", help="Only jobs that you submitted.")] = False,
    limit: Annotated[
        int | None,
        typer.Option(
            metavar="N",
            min=0,
            help="Rows on a page, or 0 for all. Default: all, but 50 in a table of over 500 jobs.",
        ),
    ] = None,
    page: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="The first page has the newest jobs.")
    ] = None,
    output: Output = Format.TABLE,
) -> None:
    """Show workloads, queues or clusters."""
    if (selector is not None or phase or queue or mine) and what is not Listing.WORKLOADS:
        raise typer.BadParameter("-l, --phase, --queue and --mine go with `get workloads`")
    if (page or limit is not None) and (name or what is not Listing.WORKLOADS):
        raise typer.BadParameter("--limit and --page go with `get workloads`, without a name")
    manager = TARGET.connect()
    home = namespace or manager.client.config.namespace
    if what is Listing.WORKLOADS and name:
        from dispatcher.cli.render.workloads import print_workload
        from dispatcher.client.control.listing import Filter

        print_workload(manager, home, name, output, Filter(selector, phase or (), queue, mine))
        return
    if what is Listing.WORKLOADS:
        from dispatcher.client.workload_list import WorkloadList

        everything = limit == 0 or (output is Format.JSON and limit is None and page is None)
        listed = WorkloadList(manager.client, "" if all_namespaces else home, in_full=everything)
        manager.require_installed()
        # The API server takes about as long over thousands of jobs as these imports do.
        with listed.reading():
            from dispatcher.cli.render.workloads import print_workloads
            from dispatcher.client.control.listing import Filter

        wanted = Filter(selector, phase or (), queue, mine)
        print_workloads(manager, listed, wanted, output, limit, page)
        return
    from dispatcher.cli.render.listings import print_clusters, print_queues

    if what is Listing.CLUSTERS:
        print_clusters(manager, name, output)
    else:
        print_queues(manager, name, namespace or "", output)
