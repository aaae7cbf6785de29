"""The health checks and metrics. Every other route is loaded when the first caller wants one."""

import functools
from collections.abc import Awaitable, Callable, Collection, Mapping

import anyio
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from dispatcher.server.hosts import host_check
from workers.runtime.exposition import CONTENT_TYPE, METRICS_PATH
from workers.runtime.process import Check


def with_probes(
    load_app: Callable[[], ASGIApp],
    checks: Mapping[str, Check],
    names: Collection[str],
    scrape: Callable[[], bytes],
) -> ASGIApp:
    # One at a time, so that a crowd of scrapers cannot starve the controllers.
    scrapes, loads = anyio.CapacityLimiter(1), anyio.CapacityLimiter(1)
    loaded = functools.cache(load_app)

    async def metrics(_: Request) -> Response:
        body = await anyio.to_thread.run_sync(scrape, limiter=scrapes)
        return Response(body, media_type=CONTENT_TYPE)

    async def others(scope: Scope, receive: Receive, send: Send) -> None:
        if not loaded.cache_info().currsize:
            await anyio.to_thread.run_sync(loaded, limiter=loads)
        await loaded()(scope, receive, send)

    routes = [Route(path, _health(check)) for path, check in checks.items()]
    router = Router([*routes, Route(METRICS_PATH, metrics)], redirect_slashes=False, default=others)
    return host_check(router, names=names, exempt=set(checks))


def _health(check: Check) -> Callable[[Request], Awaitable[Response]]:
    # Threads of its own: a crowd that waits for the manager must not get this process restarted.
    threads = anyio.CapacityLimiter(4)

    async def answer(_: Request) -> Response:
        problem = await anyio.to_thread.run_sync(check, limiter=threads)
        return PlainTextResponse(f"{problem or 'ok'}\n", 503 if problem else 200)

    return answer
