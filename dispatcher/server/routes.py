"""Every route of the dispatcher that a user calls."""

from functools import partial

from fastapi import FastAPI

from cluster_adapters.kube.client import KubeClient
from dispatcher.bus.log_reader import ReaderBus
from dispatcher.bus.questions import Questions
from dispatcher.bus.sessions import SessionBus
from dispatcher.client.manager import Manager
from dispatcher.server.auth import Authorizer
from dispatcher.server.dashboard.service import Dashboard
from dispatcher.server.dashboard_actions import action_routes, as_viewer
from dispatcher.server.dashboard_routes import dashboard_routes
from dispatcher.server.history import history_routes
from dispatcher.server.logs.job_logs import JobLogs
from dispatcher.server.logs.routes import log_routes
from dispatcher.server.scopes import Scopes
from dispatcher.server.sessions.access import Access
from dispatcher.server.sessions.audit import Audit
from dispatcher.server.sessions.routes import session_routes
from dispatcher.server.starts import start_routes, terms_routes
from dispatcher.server.stored_figures import figure_routes, stored_figures
from dispatcher.server.streaming import Streams
from dispatcher.server.usage import usage_routes
from dispatcher.server.viewers import Viewers
from dispatcher.store.database import Database
from dispatcher.store.logs.archive import LogArchive
from workers.runtime.settings import Settings

_MANAGER_TIMEOUT = 5.0


def add_routes(
    app: FastAPI,
    manager: KubeClient,
    installation: str,
    settings: Settings,
    database: Database,
    archive: LogArchive,
    streams: Streams,
    own_url: str,
) -> None:
    # Its own client, so that a pause which callers have earned does not hold up dispatching.
    client = KubeClient(manager.config, timeout=_MANAGER_TIMEOUT, agent="roadstead-web")
    reader, authorizer = Manager(client, settings), Authorizer(client)
    viewers, scopes = Viewers(authorizer), Scopes(client)
    logs = JobLogs(reader, ReaderBus(settings), installation)
    app.include_router(log_routes(logs, archive, viewers, scopes, streams))
    figures = partial(stored_figures, database, scopes)
    app.include_router(dashboard_routes(Dashboard(reader), viewers, figures))
    acting = Manager(client, settings.model_copy(update={"public_url": own_url}))
    app.include_router(action_routes(partial(as_viewer, acting), viewers))
    app.include_router(figure_routes(database, viewers, scopes))
    app.include_router(usage_routes(database, viewers, scopes))
    app.include_router(history_routes(database, viewers, scopes))
    app.include_router(start_routes(Questions(settings).ask, viewers))
    app.include_router(terms_routes(client, viewers))
    access = Access(reader, authorizer, installation)
    app.include_router(session_routes(access, Audit(client, access.find), SessionBus(settings)))
