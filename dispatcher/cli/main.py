"""The entry point: global options, and turning failures into one message."""

import atexit
import gc
import sys
from typing import Annotated

import typer

from cluster_adapters.errors import ExplainedError
from dispatcher.cli.commands import (
    clusters,
    control,
    doctor,
    drills,
    history,
    inside,
    insight,
    jobs,
    local,
    notifications,
    prices,
    run,
    services,
    setup,
    simulate,
    usage,
)
from dispatcher.cli.options import TARGET
from workers.runtime.footprint import prepare_command

_GLOBAL_OPTIONS = ("--kubeconfig", "--context")

app = typer.Typer(
    help="Queue jobs on one cluster, and run each on whichever cluster provisions first.",
    no_args_is_help=True,
    # Rich's help takes longer to import than all the rest, and its tracebacks show variables.
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"]},
)
for module in (
    local,
    setup,
    run,
    jobs,
    control,
    insight,
    inside,
    history,
    usage,
    drills,
    services,
    simulate,
    doctor,
):
    app.add_typer(module.app)
app.add_typer(clusters.app, name="cluster")
app.add_typer(prices.app, name="price")
app.add_typer(notifications.app, name="notifications")


def _print_version(wanted: bool) -> None:
    if wanted:
        from importlib.metadata import version

        print(f"roadstead {version('roadstead')}")
        raise typer.Exit


@app.callback()
def _choose_manager(
    kubeconfig: Annotated[
        str | None,
        typer.Option(metavar="FILE", help="The manager's kubeconfig. Default: as kubectl."),
    ] = None,
    context: Annotated[
        str | None, typer.Option(metavar="NAME", help="The manager's context in it.")
    ] = None,
    _: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version.")
    ] = False,
) -> None:
    TARGET.kubeconfig, TARGET.context = kubeconfig, context


def hoisted(arguments: list[str]) -> list[str]:
    """Moves the global options to the front: as with kubectl, they may stand anywhere."""
    front: list[str] = []
    rest: list[str] = []
    remaining = iter(arguments)
    for argument in remaining:
        # What follows may be a container's. `run` needs no --, and so reads these options itself.
        if argument == "--" or (argument == "run" and not rest):
            rest += [argument, *remaining]
        elif argument in _GLOBAL_OPTIONS and (value := next(remaining, None)) is not None:
            front += [argument, value]
        elif "=" in argument and argument.partition("=")[0] in _GLOBAL_OPTIONS:
            front.append(argument)
        else:
            rest.append(argument)
    return front + rest


def main() -> None:
    prepare_command()
    # Otherwise the interpreter would end with a collection of everything that was imported.
    atexit.register(gc.freeze)
    try:
        app(hoisted(sys.argv[1:]), prog_name="roadstead")
    except ExplainedError as error:
        from dispatcher.api.history import BadQueryError
        from dispatcher.cli.render.output import print_error

        print_error(error)
        sys.exit(2 if isinstance(error, BadQueryError) else 1)
