"""The routes, and how a failure becomes an answer."""

from collections.abc import Collection

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.errors import KubeError
from dispatcher.api.history import BadQueryError
from dispatcher.client.access import DeniedError
from dispatcher.client.addresses import INSTALLATION_PATH
from dispatcher.server.auth import LinkNeededError, UnknownCallerError
from dispatcher.server.hosts import host_check


def bare_app(names: Collection[str]) -> FastAPI:
    app = FastAPI(openapi_url=None, redirect_slashes=False)
    app.add_middleware(host_check, names=names, exempt=())
    app.add_exception_handler(ExplainedError, _explain)
    app.add_exception_handler(RequestValidationError, _explain)
    return app


def make_app(installation: str, names: Collection[str]) -> FastAPI:
    app = bare_app(names)

    @app.get(INSTALLATION_PATH)
    async def identity() -> dict[str, str]:
        return {"installation": installation}

    return app


async def _explain(_: Request, error: Exception) -> Response:
    match error:
        case RequestValidationError():
            problem = error.errors()[0]
            return JSONResponse({"detail": f"{problem['loc'][-1]}: {problem['msg']}."}, 400)
        case BadQueryError():
            return JSONResponse({"detail": str(error)}, 400)
        case UnknownCallerError():
            body = {"detail": str(error), "needsLink": isinstance(error, LinkNeededError)}
            return JSONResponse(body, 401, {"WWW-Authenticate": "Bearer"})
        case DeniedError():
            return JSONResponse({"detail": str(error)}, 403)
        case KubeError():
            return JSONResponse({"detail": f"Roadstead cannot ask the manager: {error}"}, 503)
    return JSONResponse({"detail": str(error)}, 503)
