"""Who is looking at the dashboard, and whether they must prove it."""

import socket
from dataclasses import dataclass
from functools import partial
from urllib.parse import urlsplit

from starlette.requests import Request

from dispatcher.admin.access import Right
from dispatcher.dashboard.mirror import Allows
from dispatcher.web.addresses import is_loopback
from dispatcher.web.auth import Gate, User
from dispatcher.web.expiring import ExpiringCache

_PROXY_HEADERS = ("forwarded", "via", "x-forwarded-for", "x-forwarded-host", "x-real-ip")
_MOST_VIEWERS = 256
# A tenant is refused in nearly every namespace, and each refusal is a call to the manager.
_REFUSAL_SECONDS = 30.0


@dataclass(frozen=True)
class Viewer:
    name: str | None
    """None for someone on this machine, who sees what the server's own credentials show."""
    allows: Allows


def is_private(listener: socket.socket, public_url: str | None) -> bool:
    """On any other listener a peer of 127.0.0.1 proves nothing: it may be a sidecar or a tunnel."""
    published = public_url is not None and not is_loopback(urlsplit(public_url).hostname or "")
    return is_loopback(listener.getsockname()[0]) and not published


def comes_from_here(request: Request) -> bool:
    return (
        is_loopback(request.client.host if request.client else "")
        and is_loopback(request.url.hostname or "")
        and not any(header in request.headers for header in _PROXY_HEADERS)
    )


class Viewers:
    def __init__(self, gate: Gate, *, private: bool) -> None:
        self._gate = gate
        self._private = private
        self._refusals: ExpiringCache[set[Right]] = ExpiringCache(_MOST_VIEWERS, _REFUSAL_SECONDS)

    def identify(self, request: Request) -> Viewer:
        """A token always counts, also where none is needed."""
        authorization = request.headers.get("authorization", "")
        if not authorization and self._private and comes_from_here(request):
            return Viewer(None, lambda _: True)
        user = self._gate.identify(authorization)
        if (refused := self._refusals.get(user)) is None:
            self._refusals.put(user, refused := set())
        return Viewer(user.name, partial(self._allows, user, refused))

    def _allows(self, user: User, refused: set[Right], right: Right) -> bool:
        if right not in refused and self._gate.allows(user, right):
            return True
        refused.add(right)
        return False
