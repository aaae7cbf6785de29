"""How each of the HTTP servers is set up."""

import socket
from typing import Any

import uvicorn
from starlette.types import ASGIApp
from websockets import http11

from workers.protocol.sessions import MAX_FRAME_BYTES
from workers.runtime.settings import Settings

_MAX_CONNECTIONS = 512
# Tokens that list many groups are long.
_MAX_HEADER_BYTES = 64 * 2**10


def own_host(settings: Settings) -> str:
    return socket.gethostname() if settings.http_host in ("0.0.0.0", "::") else settings.http_host


def http_server(app: ASGIApp, **options: Any) -> uvicorn.Server:
    http11.MAX_LINE_LENGTH = _MAX_HEADER_BYTES
    config = uvicorn.Config(
        app,
        http="h11",
        ws="websockets-sansio",
        ws_max_size=MAX_FRAME_BYTES,
        ws_per_message_deflate=False,
        # A client that is behind with its output answers no ping.
        ws_ping_timeout=None,
        loop="asyncio",
        lifespan="off",
        log_config=None,
        log_level="error",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        limit_concurrency=_MAX_CONNECTIONS,
        h11_max_incomplete_event_size=_MAX_HEADER_BYTES,
        **options,
    )
    return uvicorn.Server(config)
