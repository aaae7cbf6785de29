"""How a command calls the dispatcher as its user. It imports nothing of the server."""

import contextlib
import hmac
import logging
from collections.abc import Callable, Generator, Iterator, Mapping
from typing import TYPE_CHECKING, Any
from urllib.parse import urlencode, urlsplit
from urllib.request import getproxies, proxy_bypass

import orjson
import urllib3

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import unreachable
from cluster_adapters.kube.connections import pool_through
from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.objects import annotations_of
from dispatcher.api import errors
from dispatcher.api.history import BadQueryError
from dispatcher.client import addresses
from dispatcher.client.manager import Manager
from dispatcher.client.waiting import eventually

if TYPE_CHECKING:
    from websockets.sync.client import ClientConnection

Query = Mapping[str, object]

_CONNECT_SECONDS = 5.0
_LISTING_SECONDS = 6.0
_READ_SECONDS = 60.0
_MAX_LINE_BYTES = 2**20
_MAX_ANSWER_BYTES = 16 * 2**20
_NETWORK_ERRORS = (urllib3.exceptions.HTTPError, OSError)
# websockets would log a traceback when it is closed with output unread, and the token at DEBUG.
_SILENT = logging.Logger("websockets", logging.CRITICAL)


class NoEndpointError(errors.UnreachableError):
    """The dispatcher cannot be asked, as opposed to having refused. No token has been sent."""


class UnknownToDispatcherError(errors.NotFoundError):
    """It has looked, and found nothing."""


_REFUSALS: dict[int, type[ExplainedError]] = {
    400: BadQueryError,
    401: errors.ForbiddenError,
    403: errors.ForbiddenError,
    404: UnknownToDispatcherError,
    503: errors.UnreachableError,
}


def connect(manager: Manager, token: str | None = None) -> "DispatcherClient":
    """Finds the dispatcher through its Lease. `token` is sent in place of the kubeconfig's."""
    if not (token := token or manager.client.token()):
        raise NoEndpointError(
            "The dispatcher knows its users by their tokens, and this kubeconfig has none, or "
            "impersonates another user. Use one with a token of that user's own."
        )
    try:
        notes = annotations_of(manager.lease())
    except ForbiddenError:
        raise NoEndpointError(
            f"You may not read the dispatcher's address in namespace {manager.settings.namespace}. "
            "Check ROADSTEAD_NAMESPACE, or have an administrator run `roadstead install`."
        ) from None
    if addresses.URL_ANNOTATION not in notes:
        raise NoEndpointError("No dispatcher is running. Start one with `roadstead dispatcher`.")
    url = manager.settings.public_url or notes[addresses.URL_ANNOTATION]

    def is_listed(key: object) -> bool:
        return key in annotations_of(manager.lease()).get(addresses.KEYS_ANNOTATION, "").split(",")

    listing = is_listed if addresses.KEYS_ANNOTATION in notes else None
    return DispatcherClient(url, notes.get(addresses.INSTALLATION_ANNOTATION, ""), token, listing)


class DispatcherClient:
    def __init__(
        self,
        url: str,
        installation: str,
        token: str,
        is_listed: Callable[[object], bool] | None = None,
    ) -> None:
        """`is_listed` says whether the Lease has a key. It is None if the leader lists none."""
        self.url = url
        self._pool = pool_for(url)
        self._authorization = self._key = ""
        self._recognise(installation)
        if is_listed and urllib3.util.parse_url(url).scheme == "http":
            self._key = self._listed_key(is_listed)
        self._authorization = f"Bearer {token}"

    def get(self, path: str, query: Query | None = None, seconds: float = _READ_SECONDS) -> Any:
        with self._open(path, query or {}, seconds) as response:
            answer = _json(response)
        if answer is None:
            raise ExplainedError(f"{self.url} does not answer as a dispatcher.")
        return answer

    def lines(self, path: str, query: Query) -> Generator[bytes]:
        """Reads only as fast as the caller does."""
        with self._open(path, query, _READ_SECONDS) as response:
            pending = b""
            for chunk in response.stream(2**16):
                *lines, pending = (pending + chunk).split(b"\n")
                if len(pending) > _MAX_LINE_BYTES:
                    raise ExplainedError(f"{self.url} sent an endless line.")
                yield from lines

    @contextlib.contextmanager
    def websocket(self, path: str, query: Query) -> Iterator["ClientConnection"]:
        # Here, so that the other commands start no slower.
        from websockets.exceptions import InvalidStatus, WebSocketException
        from websockets.sync import client as websockets

        target = _target(path, query)
        with contextlib.ExitStack() as opened:
            try:
                connecting = websockets.connect(
                    "ws" + self.url[len("http") :] + target,
                    additional_headers=self._headers(target),
                    proxy=_proxy_for(self.url),
                    compression=None,
                    # A pong may be stuck behind output that the caller has yet to read.
                    ping_timeout=None,
                    close_timeout=1,
                    logger=_SILENT,
                )
                connection = opened.enter_context(connecting)
            except InvalidStatus as error:
                raise ExplainedError(
                    f"{self.url} refuses a WebSocket with HTTP {error.response.status_code}. "
                    "Upgrade the dispatcher, and let any ingress before it pass WebSockets."
                ) from None
            except (WebSocketException, OSError) as error:
                raise self._away(error) from None
            yield connection

    def is_vouched_for(self, proof: str, expected: Callable[[str], str]) -> bool:
        """By someone who knows the token. Over https the certificate has shown that already."""
        return not self._key or hmac.compare_digest(
            proof.encode(), expected(self._authorization).encode()
        )

    def _recognise(self, installation: str) -> None:
        """A loopback address is often another machine's, with some other program on it here."""
        try:
            answer = self.get(addresses.INSTALLATION_PATH, seconds=_CONNECT_SECONDS)
        except ExplainedError as error:
            problem = str(error)
        else:
            if answer == {"installation": installation}:
                return
            problem = f"{self.url} is not this manager's dispatcher."
        raise NoEndpointError(
            f"{problem} Check that `roadstead dispatcher` runs, and that ROADSTEAD_PUBLIC_URL "
            "names an address at which you can reach it."
        )

    def _listed_key(self, is_listed: Callable[[object], bool]) -> str:
        with contextlib.suppress(ExplainedError):
            key = self.get(addresses.KEY_PATH, seconds=_CONNECT_SECONDS)
            # That of a standby which has just started takes a moment to reach the Lease.
            if key and eventually(lambda: is_listed(key), _LISTING_SECONDS):
                return str(key)
        raise NoEndpointError(
            f"{self.url} has no key that the dispatchers' Lease lists, so it gets no token. "
            "Check what listens on that port, and that `roadstead doctor` finds Redis well."
        )

    def _headers(self, target: str) -> dict[str, str]:
        if self._key:
            # Only now, since most commands that could need it do not, and it is slow to load.
            from dispatcher.client.sealing import sealed

            return {"Authorization": sealed(self._authorization, self._key, target)}
        return {"Authorization": self._authorization} if self._authorization else {}

    @contextlib.contextmanager
    def _open(self, path: str, query: Query, seconds: float) -> Iterator[urllib3.BaseHTTPResponse]:
        with self.forward(_target(path, query), seconds) as response:
            if response.status != 200:
                raise self._refusal(response)
            yield response

    @contextlib.contextmanager
    def forward(
        self, target: str, seconds: float = _READ_SECONDS
    ) -> Iterator[urllib3.BaseHTTPResponse]:
        """The answer to a path with its query, whatever its status."""
        try:
            response = self._pool.urlopen(
                "GET",
                self.url + target,
                headers=self._headers(target),
                timeout=urllib3.Timeout(connect=_CONNECT_SECONDS, read=seconds),
                retries=False,
                redirect=False,
                preload_content=False,
            )
            with contextlib.closing(response):
                yield response
        except _NETWORK_ERRORS as error:
            raise self._away(error) from None

    def _away(self, error: Exception) -> ExplainedError:
        return errors.UnreachableError(f"The dispatcher is away: {unreachable(self.url, error)}.")

    def _refusal(self, response: urllib3.BaseHTTPResponse) -> ExplainedError:
        answer = _json(response)
        detail = answer.get("detail") if isinstance(answer, dict) else None
        if detail == "Not Found":
            return ExplainedError(f"{self.url} lacks this feature. Upgrade the dispatcher.")
        error = _REFUSALS.get(response.status, ExplainedError)
        return error(str(detail or f"{self.url} answers with HTTP {response.status}."))


def pool_for(url: str) -> urllib3.PoolManager:
    try:
        # Parsed by what will connect, so that the host checked is the host reached.
        parts = urllib3.util.parse_url(url)
    except ValueError:
        raise NoEndpointError(f"The dispatcher's address, {url}, is not a URL.") from None
    host = (parts.host or "").strip("[]")
    if addresses.is_loopback(host) and parts.scheme in ("http", "https"):
        return urllib3.PoolManager()
    if parts.scheme != "https":
        raise NoEndpointError(
            f"The dispatcher is at {url}, and your token goes only to https or to this machine. "
            "Set ROADSTEAD_PUBLIC_URL to its https address, or to a local port forwarded to it."
        )
    return pool_through(proxy) if (proxy := _proxy_for(url)) else urllib3.PoolManager()


def _proxy_for(url: str) -> str | None:
    parts, proxy = urlsplit(url), getproxies().get("https")
    if not proxy or addresses.is_loopback(parts.hostname or "") or proxy_bypass(parts.netloc):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _target(path: str, query: Query) -> str:
    given = urlencode({key: value for key, value in query.items() if value is not None}, doseq=True)
    return f"{path}?{given}".removesuffix("?")


def _json(response: urllib3.BaseHTTPResponse) -> Any:
    try:
        return orjson.loads(response.read(_MAX_ANSWER_BYTES))
    except orjson.JSONDecodeError:
        return None
