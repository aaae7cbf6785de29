"""One cluster's API as raw JSON, over the `kubernetes` package's connections.

The package's models are not used, because they drop the fields that they do not know.
"""

import builtins
import contextlib
import json
import math
import ssl
import threading
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any
from urllib.parse import quote, urlencode

import orjson
import urllib3

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.connections import (
    PROXY_WANTS_CREDENTIALS,
    Connections,
    basic_login,
    proxy_of,
    why_unreachable,
)
from cluster_adapters.kube.credentials import TokenSource, tls_context
from cluster_adapters.kube.errors import (
    ApiError,
    NotFoundError,
    UnauthorizedError,
    UnreachableError,
    api_error,
)
from cluster_adapters.kube.identity_headers import identity_headers
from cluster_adapters.kube.kubeconfig import Kubeconfig
from cluster_adapters.kube.objects import Obj, key_of
from cluster_adapters.kube.resources import Resource, api_root

Params = Mapping[str, str | int]
Headers = Sequence[tuple[str, str]]

_PAGE_SIZE = 500
_LEAST_RETRY_AFTER = 0.5
_MAX_RETRY_AFTER = 60.0
_MAX_EVENT_BYTES = 16 * 2**20
_APPLY_PATCH = "application/apply-patch+yaml"
_TABLE = "application/json;as=Table;g=meta.k8s.io;v=v1"
_REMAINING = "remainingItemCount"
_NETWORK_ERRORS = (urllib3.exceptions.HTTPError, OSError)


class KubeClient:
    """Thread-safe. Each call has a timeout, and callers decide about retries."""

    def __init__(
        self, config: Kubeconfig, *, timeout: float = 15.0, agent: str = "roadstead"
    ) -> None:
        self.config = config
        self._timeout = timeout
        self._headers = [("User-Agent", agent), *identity_headers(config)]
        self._tokens = TokenSource(config)
        self._certificate: Obj = {}
        self._api_lock = threading.Lock()
        try:
            self._api = Connections(config)
        except ValueError:
            raise ExplainedError(
                f"{config.source}: server or proxy-url is not a URL. Write it like https://HOST:443."
            ) from None
        self._throttled_until = 0.0

    def get(self, resource: Resource, namespace: str, name: str) -> Obj | None:
        try:
            return self.call("GET", resource.path(namespace, name))
        except NotFoundError:
            return None

    def list(self, resource: Resource, namespace: str = "", selector: str = "") -> list[Obj]:
        return [obj for page in self.pages(resource, namespace, selector) for obj in page["items"]]

    def pages(self, resource: Resource, namespace: str = "", selector: str = "") -> Iterator[Obj]:
        params: dict[str, str | int] = {"limit": _PAGE_SIZE, "labelSelector": selector}
        if resource.field_selector:
            params["fieldSelector"] = resource.field_selector
        while True:
            page = self.call("GET", resource.path(namespace), params=params)
            page["items"] = _items(resource, page)
            yield page
            params["continue"] = page["metadata"].get("continue", "")
            if not params["continue"]:
                return

    def count(self, resource: Resource, namespace: str = "") -> float:
        """Infinite if the server says only that there are several."""
        page = self.call("GET", resource.path(namespace), params={"limit": 1})
        more = math.inf if page["metadata"].get("continue") else 0
        return len(page.get("items") or []) + float(page["metadata"].get(_REMAINING, more))

    def list_cached(self, resource: Resource, namespace: str = "") -> builtins.list[Obj]:
        """From the server's cache, where a field selector need not decode every object."""
        params = _from_cache(resource)
        return _items(resource, self.call("GET", resource.path(namespace), params=params))

    def table(
        self, resource: Resource, namespace: str = ""
    ) -> tuple[builtins.list[str], builtins.list[builtins.list[Any]]]:
        """The names of the kind's columns and each object's cells, from the server's cache."""
        params = _from_cache(resource) | {"includeObject": "None"}
        table = self.call("GET", resource.path(namespace), params=params, accept=_TABLE)
        names = [column["name"] for column in table["columnDefinitions"]]
        return names, [row["cells"] for row in table.get("rows") or []]

    def create(self, resource: Resource, obj: Obj, params: Params | None = None) -> Obj:
        path = resource.path(obj.get("metadata", {}).get("namespace", ""))
        return self.call("POST", path, obj, params)

    def replace(self, resource: Resource, obj: Obj, subresource: str = "") -> Obj:
        """Compare-and-swap on the object's resourceVersion."""
        return self.call("PUT", resource.path(*key_of(obj), subresource), obj)

    def patch(
        self, resource: Resource, namespace: str, name: str, patch: Obj, subresource: str = ""
    ) -> Obj:
        """A JSON merge patch. A resourceVersion in it makes it a compare-and-swap."""
        path = resource.path(namespace, name, subresource)
        return self.call("PATCH", path, patch, content_type="application/merge-patch+json")

    def apply(self, resource: Resource, obj: Obj, params: Params | None = None) -> Obj:
        """Server-side apply, taking over the fields that the object sets."""
        options = {"fieldManager": "roadstead", "force": "true", **(params or {})}
        path = resource.path(*key_of(obj))
        return self.call("PATCH", path, obj, options, content_type=_APPLY_PATCH)

    def delete(self, resource: Resource, obj: Obj, *, unchanged: bool = False) -> None:
        """Deletes this very object, never a successor of the same name. Already gone is fine."""
        fields = ("uid", "resourceVersion") if unchanged else ("uid",)
        options = {
            "propagationPolicy": "Background",
            "preconditions": {field: obj["metadata"][field] for field in fields},
        }
        with contextlib.suppress(NotFoundError):
            self.call("DELETE", resource.path(*key_of(obj)), options)

    def discover(self, api_version: str) -> builtins.list[Resource]:
        """The kinds served under one group and version; none if it is unknown."""
        group, _, version = api_version.rpartition("/")
        try:
            listed = self.call("GET", api_root(api_version))["resources"]
        except NotFoundError:
            return []
        return [
            Resource(group, version, entry["name"], entry["kind"], entry["namespaced"])
            for entry in listed
            if "/" not in entry["name"]
        ]

    def watch(
        self, resource: Resource, namespace: str, selector: str, version: str, seconds: int
    ) -> "WatchStream":
        """Opening has the usual timeout; after that the server must end the stream on time."""
        params: Params = {
            "watch": "true",
            "allowWatchBookmarks": "true",
            "labelSelector": selector,
            "resourceVersion": version,
            "timeoutSeconds": seconds,
        }
        return WatchStream(self.stream(resource.path(namespace), params, seconds + self._timeout))

    def stream(self, path: str, params: Params, idle_seconds: float) -> "ByteStream":
        """Opening has the usual timeout; after that the server may be silent for `idle_seconds`."""
        response = self._send("GET", path, params=params, stream=True)
        if response.connection and response.connection.sock:
            response.connection.sock.settimeout(idle_seconds)
        return ByteStream(response, self.config.server)

    def token(self) -> str:
        """Empty where no token stands for the user: with only a certificate, or with `as`."""
        return "" if "as" in self.config.user else self._tokens.token()

    def connection_details(
        self,
    ) -> tuple[builtins.list[tuple[str, str]], ssl.SSLContext, str | None]:
        """The headers, TLS context and proxy with which another library connects as this does."""
        headers = self._headers_with(self._tokens.token())
        api, certificate = self._current_api(), self._tokens.certificate
        tls = tls_context(self.config.with_user(certificate) if certificate else self.config)
        return headers, tls, proxy_of(self.config, api)

    def call(
        self,
        method: str,
        path: str,
        body: Obj | None = None,
        params: Params | None = None,
        content_type: str = "application/json",
        timeout: float | None = None,
        accept: str = "",
    ) -> Obj:
        media = [("Content-Type", content_type), *([("Accept", accept)] if accept else [])]
        answer = _decode(self._send(method, path, body, params, media, timeout).data)
        if answer is None:
            raise UnreachableError(f"{self.config.server} does not answer as an API server")
        return answer

    def text(self, path: str) -> str:
        return self._send("GET", path).data.decode(errors="replace")

    def close(self) -> None:
        self._api.close()

    def _send(
        self,
        method: str,
        path: str,
        body: Obj | None = None,
        params: Params | None = None,
        media: Headers = (),
        timeout: float | None = None,
        stream: bool = False,
    ) -> urllib3.HTTPResponse:
        """A 429 means that nothing was done, so it is waited out if the timeout allows."""
        timeout = timeout or self._timeout
        deadline = time.monotonic() + timeout
        query = [(key, value) for key, value in (params or {}).items() if value != ""]
        target = f"{path}?{urlencode(query, quote_via=quote)}" if query else path
        payload = None if body is None else _encode(body)
        while (
            pause := self._throttled_until - time.monotonic()
        ) <= 0 or self._throttled_until < deadline:
            time.sleep(max(pause, 0))
            try:
                return self._attempt(method, target, payload, media, timeout, stream)
            except ApiError as error:
                if error.code != 429:
                    raise
        raise ApiError(429, f"{self.config.server} is overloaded and asks for a pause", pause)

    def _attempt(
        self,
        method: str,
        target: str,
        payload: bytes | None,
        media: Headers,
        timeout: float,
        stream: bool,
        first_token: bool = True,
    ) -> urllib3.HTTPResponse:
        # Fetching a token may also bring a new client certificate, so it comes first.
        token = self._tokens.token()
        api = self._current_api()
        # Not a dict, since Impersonate-Group is repeated for each group.
        headers = urllib3.HTTPHeaderDict([*self._headers_with(token), *media])
        try:
            response: urllib3.HTTPResponse = api.request(
                method,
                target,
                body=payload,
                headers=headers,
                timeout=timeout,
                preload_content=not stream,
            )
            if stream and response.status >= 300:
                response.read(cache_content=True)
        except _NETWORK_ERRORS as error:
            raise unreachable(self.config.server, error) from None
        if response.status < 300:
            return response
        if response.status == 407:
            raise UnreachableError(f"cannot reach {self.config.server}: {PROXY_WANTS_CREDENTIALS}")
        if (
            response.status == 401
            and first_token
            and (self._tokens.replace(token) or self._current_api() is not api)
        ):
            return self._attempt(method, target, payload, media, timeout, stream, False)
        raise self._failure(response)

    def _headers_with(self, token: str) -> builtins.list[tuple[str, str]]:
        name, password = self.config.user.get("username"), self.config.user.get("password", "")
        login = f"Bearer {token}" if token else name and basic_login(name, password)
        return [*self._headers, *([("Authorization", login)] if login else [])]

    def _current_api(self) -> Connections:
        """A connection keeps the certificate that it was opened with, and a plugin renews them."""
        with self._api_lock:
            if (certificate := self._tokens.certificate) != self._certificate:
                try:
                    api = Connections(self.config.with_user(certificate))
                except ExplainedError:
                    message = (
                        f"{self.config.source}: its credential plugin gave an unusable certificate."
                    )
                    raise UnauthorizedError(401, f"{message} Run it by hand to see why.") from None
                self._api, self._certificate = api, certificate
            return self._api

    def _failure(self, response: urllib3.HTTPResponse) -> ApiError:
        message = (_decode(response.data) or {}).get("message") or f"HTTP {response.status}"
        header = response.headers.get("Retry-After", "")
        retry_after = min(float(header), _MAX_RETRY_AFTER) if header.isdecimal() else 0.0
        if response.status == 429:
            self._throttled_until = time.monotonic() + max(retry_after, _LEAST_RETRY_AFTER)
        return api_error(response.status, str(message), retry_after)


class ByteStream:
    def __init__(self, response: urllib3.HTTPResponse, server: str) -> None:
        self.server = server
        self._response = response

    def chunks(self, most_bytes: int) -> Generator[bytes]:
        try:
            yield from self._response.stream(most_bytes)
        except _NETWORK_ERRORS as error:
            raise unreachable(self.server, error) from None
        finally:
            self._response.close()
            self._response.release_conn()

    def interrupt(self) -> None:
        """Ends the iteration from another thread."""
        with contextlib.suppress(OSError, ValueError, RuntimeError):
            self._response.shutdown()


class WatchStream:
    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream

    def __iter__(self) -> Iterator[Obj]:
        pending, server = b"", self._stream.server
        with contextlib.closing(self._stream.chunks(2**16)) as chunks:
            for chunk in chunks:
                *lines, pending = (pending + chunk).split(b"\n")
                if len(pending) > _MAX_EVENT_BYTES:
                    raise UnreachableError(f"{server} sent an endless watch event")
                for line in filter(None, lines):
                    try:
                        event = orjson.loads(line)
                    except orjson.JSONDecodeError as error:
                        raise unreachable(server, error) from None
                    if event["type"] == "ERROR":
                        raise api_error(event["object"]["code"], event["object"]["message"])
                    yield event

    def interrupt(self) -> None:
        self._stream.interrupt()


def _from_cache(resource: Resource) -> dict[str, str]:
    return {"resourceVersion": "0", "fieldSelector": resource.field_selector}


def _items(resource: Resource, page: Obj) -> list[Obj]:
    type_fields = {"apiVersion": resource.api_version, "kind": resource.kind}
    return [type_fields | item for item in page.get("items") or []]


def _encode(body: Obj) -> bytes:
    """In UTF-8: an apply is read as YAML, which refuses an emoji that is written as two escapes."""
    try:
        return orjson.dumps(body)
    except orjson.JSONEncodeError:
        # Such as a number as a key, or beyond 64 bits. The server says what is wrong with it.
        return json.dumps(body).encode()


def _decode(data: bytes) -> Obj | None:
    try:
        answer = orjson.loads(data)
    except orjson.JSONDecodeError:
        return None
    return answer if isinstance(answer, dict) else None


def unreachable(server: str, error: BaseException) -> UnreachableError:
    return UnreachableError(f"cannot reach {server}: {why_unreachable(error)}")
