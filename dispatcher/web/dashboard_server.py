"""`roadstead dashboard`: the same pages with no dispatcher, read with the user's credentials."""

import contextlib
import socket
from collections.abc import Sequence
from urllib.parse import urlsplit

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from dispatcher.admin.access import DeniedError, Right, require_own_right
from dispatcher.admin.manager import Manager
from dispatcher.dashboard.board import Board
from dispatcher.web.app import bare_app
from dispatcher.web.auth import Gate
from dispatcher.web.dashboard import dashboard_routes
from dispatcher.web.server import http_server, prompt_listener
from dispatcher.web.viewers import Viewers, is_private
from workers.runtime import http_url

DEFAULT_PORT = 8090
_MANAGER_TIMEOUT = 10.0
_TO_JUDGE_TOKENS = (
    Right("create", "tokenreviews", "authentication.k8s.io"),
    Right("create", "subjectaccessreviews", "authorization.k8s.io"),
)


class DashboardServer:
    def __init__(self, manager: Manager, namespaces: Sequence[str]) -> None:
        settings = manager.settings
        client = KubeClient(manager.client.config, timeout=_MANAGER_TIMEOUT, agent="roadstead-web")
        self._listener = prompt_listener(settings, DEFAULT_PORT)
        self.private = is_private(self._listener, settings.public_url)
        if not self.private:
            _require_reviews(client)
        everywhere = settings.http_host in ("0.0.0.0", "::")
        host = socket.gethostname() if everywhere else settings.http_host
        self.url = http_url(host, self._listener.getsockname()[1])
        published = urlsplit(settings.public_url or self.url).hostname or host
        self._board = Board(Manager(client, settings), namespaces)
        self._app = bare_app([host, published, *settings.http_names])
        viewers = Viewers(Gate(client), private=self.private)
        self._app.include_router(dashboard_routes(self._board, viewers))

    def run(self) -> None:
        # Whoever starts this is about to look.
        self._board.visit()
        with contextlib.suppress(KeyboardInterrupt):
            http_server(self._app).run([self._listener])


def _require_reviews(client: KubeClient) -> None:
    try:
        for right in _TO_JUDGE_TOKENS:
            require_own_right(client, right)
    except DeniedError as error:
        raise ExplainedError(
            f"Off loopback the dashboard has to check its visitors' tokens. {error} "
            "Or stay on 127.0.0.1."
        ) from None
