"""Runs the app on a thread of the dispatcher, leader or not."""

import threading
from collections.abc import Callable, Mapping
from functools import partial
from urllib.parse import urlsplit

from starlette.types import ASGIApp

from cluster_adapters.kube.client import KubeClient
from dispatcher.client.addresses import (
    INSTALLATION_ANNOTATION,
    KEY_PATH,
    KEYS_ANNOTATION,
    URL_ANNOTATION,
)
from dispatcher.client.sealing import KeyPair
from dispatcher.server.keys import KeyExchange, Unsealing
from dispatcher.server.listening import http_server, own_host
from dispatcher.server.probes import with_probes
from dispatcher.server.streaming import Streams
from dispatcher.store.database import Database
from dispatcher.store.logs.archive import LogArchive
from workers.runtime.process import Check, http_url, listen
from workers.runtime.settings import Settings

DEFAULT_PORT = 8080
_STOP_SECONDS = 2.0
_LOOPBACK = {"0.0.0.0": "127.0.0.1", "127.0.0.1": "127.0.0.1", "::": "::1", "::1": "::1"}


class WebServer:
    def __init__(
        self,
        manager: KubeClient,
        installation: str,
        settings: Settings,
        database: Database,
        archive: LogArchive,
        checks: Mapping[str, Check],
        scrape: Callable[[], bytes],
    ) -> None:
        listener = listen(settings, DEFAULT_PORT)
        host = own_host(settings)
        url = settings.public_url or http_url(host, listener.getsockname()[1])
        keys = KeyPair()
        self.advertisement = {
            URL_ANNOTATION: url,
            INSTALLATION_ANNOTATION: installation,
            KEYS_ANNOTATION: keys.public,
        }
        self._share_key = partial(KeyExchange(settings).run, keys.public)
        self._stopped = threading.Event()
        self._streams = Streams()
        names = [host, urlsplit(url).hostname or host, *settings.http_names]
        # A rerun asks the history with the viewer's token, which only loopback or https may carry.
        inside = _LOOPBACK.get(settings.http_host)
        own_url = http_url(inside, listener.getsockname()[1]) if inside else url

        def load_app() -> ASGIApp:
            # They are slow to load, which a takeover should not wait for.
            from dispatcher.server.app import make_app
            from dispatcher.server.routes import add_routes

            app = make_app(installation, names)
            add_routes(
                app, manager, installation, settings, database, archive, self._streams, own_url
            )
            app.add_api_route(KEY_PATH, lambda: keys.public)
            return Unsealing(app, keys)

        self._server = http_server(with_probes(load_app, checks, names, scrape))
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="http", daemon=True
        )

    def start(self, advertise: Callable[[str, str], None]) -> None:
        arguments = (partial(advertise, KEYS_ANNOTATION), self._stopped)
        threading.Thread(target=self._share_key, args=arguments, name="keys", daemon=True).start()
        self._thread.start()

    def stop(self) -> None:
        """Gives open streams a moment to remove their keys."""
        self._stopped.set()
        self._streams.stopping = self._server.should_exit = True
        self._thread.join(_STOP_SECONDS)
