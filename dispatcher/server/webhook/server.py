"""Serves the webhook over TLS on a thread of the dispatcher, leader or not."""

import ssl
import tempfile
import threading

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.kubeconfig import Kubeconfig
from dispatcher.server.listening import http_server
from dispatcher.server.webhook.app import make_app
from dispatcher.server.webhook.certificates import Pair
from dispatcher.server.webhook.lookups import Lookups
from dispatcher.server.webhook.rotation import CertificateRotator
from workers.runtime.process import bind
from workers.runtime.settings import Settings

# Within the configurations' timeoutSeconds.
_MANAGER_TIMEOUT = 4.0
# An API server drops an idle connection after 90 s. If this end were first, a call could be lost.
_IDLE_SECONDS = 120
_STOP_SECONDS = 2.0


class Webhook:
    def __init__(self, manager: Kubeconfig, settings: Settings) -> None:
        client = KubeClient(manager, timeout=_MANAGER_TIMEOUT, agent="roadstead-webhook")
        self._tls = Tls()
        self._rotator = CertificateRotator(
            client, settings.namespace, settings.webhook_name, self._tls.serve
        )
        self._server = http_server(
            make_app(Lookups(client), lambda: self._rotator.paths),
            timeout_keep_alive=_IDLE_SECONDS,
            ssl_context_factory=lambda *_: self._tls.context,
        )
        assert settings.webhook_port is not None
        remedy = "Set ROADSTEAD_WEBHOOK_PORT to another port."
        listener = bind(settings.http_host, [settings.webhook_port], remedy)
        self._thread = threading.Thread(
            target=self._server.run, args=([listener],), name="webhook", daemon=True
        )

    def start(self) -> None:
        self._rotator.start()
        self._thread.start()

    def stop(self) -> None:
        self._rotator.stop()
        self._server.should_exit = True
        self._thread.join(_STOP_SECONDS)

    def unready(self) -> str | None:
        problem = f"the webhook has no certificate: {self._rotator.problem}"
        return None if self._tls.ready else problem


class Tls:
    """Each new connection gets the latest certificate, and open ones keep theirs."""

    def __init__(self) -> None:
        self.context = _context()
        self.context.sni_callback = self._choose
        self._latest: ssl.SSLContext | None = None

    @property
    def ready(self) -> bool:
        return self._latest is not None

    def serve(self, pair: Pair) -> None:
        context = _context()
        # OpenSSL reads a key only from a file. This one is private, and goes at once.
        with tempfile.NamedTemporaryFile() as file:
            file.write(pair.certificate + pair.key)
            file.flush()
            context.load_cert_chain(file.name)
        self._latest = context

    def _choose(self, connection: ssl.SSLSocket | ssl.SSLObject, *_: object) -> None:
        if self._latest:
            connection.context = self._latest


def _context() -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.minimum_version = ssl.TLSVersion.TLSv1_2
    return context
