"""Turns a kubeconfig into a TLS context and a current bearer token."""

import base64
import math
import os
import ssl
import subprocess
import tempfile
import threading
import time
from pathlib import Path

import orjson

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.errors import UnauthorizedError
from cluster_adapters.kube.kubeconfig import Kubeconfig
from cluster_adapters.kube.objects import Obj, parse_time

PLUGIN_TIMEOUT = 20.0
_TOKEN_FILE_LIFETIME = 60.0
_RETRY_PAUSE = 2.0


def tls_context(config: Kubeconfig) -> ssl.SSLContext:
    field = "certificate-authority-data"
    try:
        authority = config.cluster.get(field)
        context = ssl.create_default_context(
            cadata=base64.b64decode(authority).decode("ascii", "ignore") if authority else None
        )
        # Many cluster CAs lack extensions that Python 3.13 demands and Go does not.
        context.verify_flags &= ~ssl.VERIFY_X509_STRICT
        if config.cluster.get("insecure-skip-tls-verify"):
            context.check_hostname = False
            context.verify_mode = ssl.CERT_NONE
        field = "client-certificate-data and client-key-data"
        if "client-certificate-data" in config.user:
            _load_client_certificate(context, config.user)
    except (ssl.SSLError, ValueError, KeyError):
        raise ExplainedError(
            f"{config.source}: {field} must be base64 of PEM text. Export the kubeconfig again."
        ) from None
    return context


def _load_client_certificate(context: ssl.SSLContext, user: Obj) -> None:
    # OpenSSL reads keys only from files; this one is private and gone at once.
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "client.pem")
        parts = (user["client-certificate-data"], user["client-key-data"])
        path.write_bytes(b"\n".join(base64.b64decode(part) for part in parts))
        context.load_cert_chain(path, password="")


class TokenSource:
    """A token that is inline, in a file, or from a plugin; the last two are refreshed."""

    def __init__(self, config: Kubeconfig) -> None:
        self._config = config
        self._lock = threading.Lock()
        self._token = ""
        self._failure = ""
        self._fetched_at = -math.inf
        self._refresh_at = -math.inf

    def token(self) -> str:
        user = self._config.user
        if "tokenFile" not in user and ("token" in user or "exec" not in user):
            return str(user.get("token", "")).strip()
        with self._lock:
            if time.monotonic() >= self._refresh_at:
                self._refresh()
            if self._failure:
                raise UnauthorizedError(401, self._failure)
            return self._token

    def refused(self) -> None:
        """The server said 401, so fetch a new token, though not in a tight loop."""
        self._refresh_at = min(self._refresh_at, self._fetched_at + _RETRY_PAUSE)

    def _refresh(self) -> None:
        try:
            self._token, lifetime = self._fetch()
            self._failure = ""
        except ExplainedError as error:
            self._failure, lifetime = f"{self._config.source}: {error}", 0.0
        self._fetched_at = time.monotonic()
        self._refresh_at = self._fetched_at + max(lifetime * 0.8, _RETRY_PAUSE)

    def _fetch(self) -> tuple[str, float]:
        if path := self._config.user.get("tokenFile"):
            try:
                return Path(path).read_text().strip(), _TOKEN_FILE_LIFETIME
            except OSError as error:
                raise ExplainedError(f"tokenFile {path}: {error.strerror}.") from None
        return _run_plugin(self._config.user["exec"])


def _run_plugin(plugin: Obj) -> tuple[str, float]:
    request = {
        "apiVersion": plugin.get("apiVersion", "client.authentication.k8s.io/v1beta1"),
        "kind": "ExecCredential",
        "spec": {"interactive": False},
    }
    variables = {variable["name"]: variable["value"] for variable in plugin.get("env") or []}
    name = f"the credential plugin {plugin['command']!r}"
    # What the plugin prints may hold credentials, so no message repeats it.
    try:
        output = subprocess.run(
            [plugin["command"], *(plugin.get("args") or [])],
            env={**os.environ, **variables, "KUBERNETES_EXEC_INFO": orjson.dumps(request).decode()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            timeout=PLUGIN_TIMEOUT,
            check=True,
        ).stdout
        status = orjson.loads(output)["status"]
        expiry = status.get("expirationTimestamp")
        return str(status["token"]), parse_time(expiry) - time.time() if expiry else math.inf
    except OSError as error:
        raise ExplainedError(f"{name} cannot be run ({error.strerror}). Install it.") from None
    except subprocess.TimeoutExpired:
        raise ExplainedError(
            f"{name} gave no answer in {PLUGIN_TIMEOUT:.0f}s. Use a login mode that never prompts."
        ) from None
    except (subprocess.CalledProcessError, ValueError, LookupError, TypeError, AttributeError):
        raise ExplainedError(f"{name} gave no token. Run it by hand to see why.") from None
