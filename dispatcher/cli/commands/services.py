"""The commands that run until they are stopped."""

import os
import sys
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated

import typer

from dispatcher.cli.options import TARGET
from workers.runtime.footprint import freeze_imports, prepare_service

if TYPE_CHECKING:
    from dispatcher.client.manager import Manager

app = typer.Typer()


@app.command()
def dispatcher() -> None:
    """Run the dispatcher. One leads, and any others stand by.

    Settings come from ROADSTEAD_* variables, above all ROADSTEAD_REDIS_URL.
    """
    prepare_service()
    from dispatcher.bus.leader_bus import LeaderBus
    from dispatcher.service import Dispatcher, check_bus

    manager = _connect("roadstead-dispatcher", lambda manager: manager.require_installed())
    bus = LeaderBus(manager.settings)
    check_bus(bus, manager.settings)
    Dispatcher(manager.client, manager.uid, bus, manager.settings).run()


@app.command()
def worker(
    cluster: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Serve only this cluster; may be repeated."),
    ] = None,
    agent: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="Serve the cluster that the kubeconfig names, under this name, and never "
            "call the manager.",
        ),
    ] = None,
) -> None:
    """Run a Celery worker that acts on the registered clusters.

    Settings come from ROADSTEAD_* variables, above all ROADSTEAD_REDIS_URL.
    """
    if agent is not None and cluster:
        raise typer.BadParameter("give either --agent or --cluster")
    prepare_service()
    if agent is not None:
        _run_agent(agent)
        return

    from workers.bus.worker_bus import WorkerBus
    from workers.protocol.registry import WORKER_CLUSTERS
    from workers.runtime.process import retry_at_startup
    from workers.service import run_worker

    manager = _connect("roadstead-worker", lambda manager: manager.require_served(WORKER_CLUSTERS))
    bus = WorkerBus(manager.settings)
    retry_at_startup(bus.ping)
    run_worker(manager.client, manager.uid, bus, manager.settings, cluster or ())


@app.command()
def dashboard(
    host: Annotated[
        str | None,
        typer.Option(
            metavar="ADDRESS",
            help="Default: 127.0.0.1. On any other, visitors need a Kubernetes token.",
        ),
    ] = None,
    port: Annotated[
        int | None,
        typer.Option(min=0, max=65535, help="Default: 8090, or any free one if that is taken."),
    ] = None,
    namespace: Annotated[
        list[str] | None,
        typer.Option(
            "-n",
            "--namespace",
            metavar="NS",
            help="Show only its jobs; may be repeated. Default: all that you may list.",
        ),
    ] = None,
    no_browser: Annotated[
        bool, typer.Option("--no-browser", help="Print the link, and do not open it.")
    ] = False,
) -> None:
    """Serve the dashboard, with nothing but your kubeconfig."""
    from cluster_adapters.kube.client import KubeClient
    from dispatcher.server.dashboard.service import Dashboard
    from workers.runtime.process import configure_logging

    manager = TARGET.connect()
    manager.require_installed()
    chosen = {"http_host": host or None, "http_port": port, "log_level": "warning"}
    manager.settings = manager.settings.model_copy(
        update={name: value for name, value in chosen.items() if value is not None}
    )
    configure_logging(manager.settings)
    manager.client = KubeClient(manager.client.config, timeout=10.0, agent="roadstead-web")
    pages = Dashboard(manager, namespace or ())
    # Whoever starts this is about to look, so the manager is read while the server is loaded.
    pages.start()
    from dispatcher.cli.render.output import say
    from dispatcher.server.dashboard_server import DashboardServer

    server = DashboardServer(pages)
    who = "Keep the link to yourself" if server.private else "Visitors need a Kubernetes token"
    say(f"The dashboard is at {server.url}\n{who}. Stop it with Ctrl-C.")
    server.run(browse=server.private and not no_browser and _has_browser())


def _has_browser() -> bool:
    """Without a desktop, Python would start a text browser in this terminal."""
    desktop = sys.platform != "linux" or {"DISPLAY", "WAYLAND_DISPLAY"} & set(os.environ)
    return bool(os.environ.get("BROWSER") or (desktop and sys.stdout.isatty()))


def _run_agent(name: str) -> None:
    from cluster_adapters.kube.kubeconfig import find_kubeconfig
    from workers.agent.service import run_agent
    from workers.runtime.process import configure_logging
    from workers.runtime.settings import load_settings

    if not name:
        raise typer.BadParameter("give --agent the cluster's name")
    freeze_imports()
    settings = load_settings()
    configure_logging(settings)
    run_agent(name, find_kubeconfig(TARGET.kubeconfig, TARGET.context), settings)


def _connect(agent: str, require_crds: Callable[["Manager"], None]) -> "Manager":
    from workers.runtime.process import configure_logging, retry_at_startup

    freeze_imports()
    manager = TARGET.connect(agent)
    configure_logging(manager.settings)
    retry_at_startup(require_crds, manager)
    retry_at_startup(lambda: manager.uid)
    return manager
