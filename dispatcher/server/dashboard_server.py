"""`roadstead dashboard`: the same pages on a user's machine, with the user's credentials."""

import contextlib
import html
import tempfile
import threading
import webbrowser
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from urllib.parse import urlsplit

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from dispatcher.client.access import has_own_right
from dispatcher.client.dispatcher_client import connect
from dispatcher.server.app import bare_app
from dispatcher.server.auth import REVIEW_RIGHTS, Authorizer
from dispatcher.server.dashboard.service import Dashboard
from dispatcher.server.dashboard_actions import action_routes, as_viewer
from dispatcher.server.dashboard_routes import dashboard_routes
from dispatcher.server.listening import http_server, own_host
from dispatcher.server.relay import relay_routes, relayed_figures
from dispatcher.server.viewers import Viewers, link_token
from workers.runtime.process import http_url, listen

DEFAULT_PORT = 8090


class DashboardServer:
    def __init__(self, dashboard: Dashboard) -> None:
        reader, namespaces = dashboard.manager, dashboard.namespaces
        client, settings = reader.client, reader.settings
        self._listener = listen(settings, DEFAULT_PORT)
        token = link_token(self._listener, settings.public_url)
        self.private = token is not None
        if not self.private:
            _require_reviews(client)
        host = own_host(settings)
        # A browser sends what follows the # to no server, and puts it in no Referer.
        fragment = f"/#/?token={token}" if token else ""
        self.url = http_url(host, self._listener.getsockname()[1]) + fragment
        published = urlsplit(settings.public_url or self.url).hostname or host
        app = bare_app([host, published, *settings.http_names])
        viewers = Viewers(Authorizer(client), token)
        figures = partial(relayed_figures, partial(connect, reader), namespaces)
        app.include_router(dashboard_routes(dashboard, viewers, figures))
        app.include_router(action_routes(partial(as_viewer, reader), viewers, namespaces))
        app.include_router(relay_routes(partial(connect, reader), viewers, namespaces))
        self._server = http_server(app)

    def run(self, *, browse: bool) -> None:
        opened = _in_browser(self.url) if browse else contextlib.nullcontext()
        # On the main thread it would take Ctrl-C itself, and wait for every open answer to end.
        server = threading.Thread(target=self._server.run, args=([self._listener],), daemon=True)
        with contextlib.suppress(KeyboardInterrupt), opened:
            server.start()
            server.join()


@contextlib.contextmanager
def _in_browser(url: str) -> Iterator[None]:
    """By way of a private file, since every user of a machine can read a command line."""
    with tempfile.NamedTemporaryFile("w", prefix="roadstead-", suffix=".html") as page:
        page.write(f'<meta http-equiv="refresh" content="0; url={html.escape(url)}">')
        page.flush()
        address = Path(page.name).as_uri()
        threading.Thread(target=webbrowser.open, args=(address,), daemon=True).start()
        yield


def _require_reviews(client: KubeClient) -> None:
    for right in REVIEW_RIGHTS:
        if not has_own_right(client, right):
            raise ExplainedError(
                "Off loopback the dashboard has to check its visitors' tokens. "
                f"{right.denied('You')} Or stay on 127.0.0.1."
            )
