"""Commands that say what has become of a job."""

import time
from typing import Annotated

import typer

from dispatcher.cli.options import TARGET, Format, JobName, Namespace, Output

app = typer.Typer()


@app.command()
def why(name: JobName, namespace: Namespace = None, output: Output = Format.TABLE) -> None:
    """Say what a job waits for, and what to do about it."""
    from dispatcher.cli.render.output import print_json
    from dispatcher.cli.render.why import print_explanation
    from dispatcher.client.why import explain_named

    manager = TARGET.connect()
    explanation = explain_named(manager, namespace or manager.client.config.namespace, name)
    if output is Format.JSON:
        print_json(explanation.to_json())
    else:
        print_explanation(explanation)


@app.command()
def trace(name: JobName, namespace: Namespace = None, output: Output = Format.TABLE) -> None:
    """Draw a job's way through the queue, the race and its run."""
    from dispatcher.cli.render.output import print_json
    from dispatcher.cli.render.waterfall import print_waterfall

    if output is Format.JSON:
        print_json(TARGET.client(namespace).trace(name))
    else:
        print_waterfall(TARGET.client(namespace).last_workload(name))


@app.command()
def cost(
    name: Annotated[str | None, typer.Argument(help="Just this job, over its whole life.")] = None,
    namespace: Annotated[
        str | None,
        typer.Option("-n", "--namespace", metavar="NS", help="Default: all, or a job's as in why."),
    ] = None,
    since: Annotated[
        str, typer.Option(metavar="TIME", help="How far to look back, or a date.")
    ] = "24h",
    output: Output = Format.TABLE,
) -> None:
    """Estimate the idle nodes that lost races have left, by queue, cluster and job."""
    from dispatcher.api.time_range import parse_range
    from dispatcher.cli.render.cost import print_cost

    now = time.time()
    start = parse_range(f"{since}s" if since.isdecimal() else since, None, now).since
    print_cost(TARGET.client(namespace), name, now - (start or 0), output)


@app.command()
def logs(
    name: JobName,
    follow: Annotated[
        bool, typer.Option("-f", "--follow", help="Wait for the job, and stream until it ends.")
    ] = False,
    pod: Annotated[
        str | None, typer.Option("--pod", metavar="POD", help="Default: all, each with a prefix.")
    ] = None,
    container: Annotated[
        str | None,
        typer.Option("-c", "--container", metavar="NAME", help="Default: each pod's first."),
    ] = None,
    tail: Annotated[
        int | None, typer.Option(metavar="N", min=0, help="Only each pod's last N lines.")
    ] = None,
    attempt: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="Default: the last that started.")
    ] = None,
    previous: Annotated[
        bool, typer.Option("-p", "--previous", help="The container's run before its last restart.")
    ] = False,
    restart: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="The container's run after N restarts."),
    ] = None,
    namespace: Namespace = None,
) -> None:
    """Show a job's logs, from its cluster or from the archive.

    NAME may be a deleted job's, or an id that `roadstead history` shows.
    You need only the right to get pods/log in the namespace on the manager.
    """
    from pydantic import ValidationError

    from dispatcher.cli.render.logs import show_logs
    from dispatcher.client.logs import LogQuery

    client = TARGET.client(namespace)
    try:
        query = LogQuery(
            namespace=client.home,
            name=name,
            pod=pod or None,
            container=container or None,
            tail=tail,
            follow=follow,
            attempt=attempt,
            previous=previous,
            restart=restart,
        )
    except ValidationError as error:
        problem = error.errors()[0]
        message = problem["msg"].removeprefix("Value error, ")
        raise typer.BadParameter(message, param_hint=str(problem["loc"][0])) from None
    show_logs(client, query)
