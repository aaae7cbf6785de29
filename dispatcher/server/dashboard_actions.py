"""Cancel, hold, release and rerun from a job's page, with the rights of whoever clicks."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from typing import Annotated

from cachetools import TTLCache
from fastapi import APIRouter, Query, Request, Response
from fastapi.responses import JSONResponse
from pydantic import BaseModel, Field

from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.objects import Obj
from dispatcher.api import errors
from dispatcher.api.workload import Workload
from dispatcher.cache.job_cache import workload_key
from dispatcher.client.access import DeniedError, own_name
from dispatcher.client.addresses import DASHBOARD_PATH
from dispatcher.client.control import changes
from dispatcher.client.errors import translated
from dispatcher.client.groups.rerun import rerun
from dispatcher.client.jobs import NamedJob, jobs_named
from dispatcher.client.manager import Manager
from dispatcher.server.answers import PRIVATE, Answers
from dispatcher.server.dashboard.pages.job import Action
from dispatcher.server.viewers import Viewer, Viewers

ACTION_PATH = f"{DASHBOARD_PATH}/action"

Connect = Callable[[Viewer], contextlib.AbstractContextManager[Manager]]

_AT_ONCE = 4
_MANAGER_TIMEOUT = 10.0
_MOST_REMEMBERED = 4096
_REMEMBERED_SECONDS = 3600.0
_STATUSES = {errors.ForbiddenError: 403, errors.UnreachableError: 503}


class ActionQuery(BaseModel, frozen=True):
    """All of it is in the address, so a token that is sealed for one action does no other."""

    action: Action
    namespace: str = Field(pattern=r"^[a-z0-9][-a-z0-9]{0,62}$")
    name: str = Field(pattern=r"^[a-z0-9][-.a-z0-9]{0,252}$")
    uid: str = Field(pattern=r"^[-a-z0-9]{1,63}$")
    """The Workload's."""
    once: str = Field(pattern=r"^[-_A-Za-z0-9]{8,64}$")
    """The same request again gets the first one's answer, and does nothing."""


@contextlib.contextmanager
def as_viewer(own: Manager, viewer: Viewer) -> Iterator[Manager]:
    """Only the holder of the command's link has no name, and acts as the command does."""
    if viewer.name is None:
        yield own
        return
    config = own.client.config.with_user({"token": viewer.token})
    client = KubeClient(config, timeout=_MANAGER_TIMEOUT, agent="roadstead-dashboard")
    with contextlib.closing(client):
        if own_name(client) != viewer.name:
            raise errors.ForbiddenError(
                "Nothing was changed, since the manager took this dashboard's call for another "
                "user's. Serve it without a proxy that adds credentials, such as kubectl proxy."
            )
        yield Manager(client, own.settings)


def action_routes(connect: Connect, viewers: Viewers, namespaces: Sequence[str] = ()) -> APIRouter:
    router, answer, lock = APIRouter(), Answers(viewers, _AT_ONCE), threading.Lock()
    asked: TTLCache[object, Future[tuple[Obj, int]]]
    asked = TTLCache(_MOST_REMEMBERED, _REMEMBERED_SECONDS)

    def once(viewer: Viewer, query: ActionQuery) -> Response:
        own = Future[tuple[Obj, int]]()
        with lock:
            first = asked.setdefault((viewer.name, query), own)
        if first is own:
            try:
                with translated(), connect(viewer) as manager:
                    body = _act(manager, query)
                own.set_result((body, 200))
            except errors.RoadsteadError as error:
                own.set_result(({"detail": str(error)}, _STATUSES.get(type(error), 409)))
            except Exception as error:
                own.set_exception(error)
        body, status = first.result()
        return JSONResponse(body, status, PRIVATE)

    @router.post(ACTION_PATH)
    async def act(request: Request, query: Annotated[ActionQuery, Query()]) -> Response:
        # Another origin has no token, and may not set the header for one. This is a second guard.
        if request.headers.get("sec-fetch-site", "same-origin") != "same-origin":
            raise DeniedError("Only the dashboard's own pages may change a job.")
        if namespaces and query.namespace not in namespaces:
            raise DeniedError(
                f"This dashboard shows only {', '.join(namespaces)}. Start it with another -n."
            )
        return await answer(request, lambda viewer: once(viewer, query))

    return router


def _act(manager: Manager, query: ActionQuery) -> Obj:
    found = _pinned(manager, query)
    if query.action is Action.RERUN:
        name = f"{found[0].kind.resource.full_name}/{query.name}" if found else query.uid
        job = rerun(manager, query.namespace, name)[0]
        return {"message": f"{query.name} runs again as", "job": job.name}
    if not found:
        raise errors.NotFoundError(
            f"Nothing was changed: this {query.name} has left the manager, or you may not get it. "
            f"`roadstead why {query.name} -n {query.namespace}` shows which job has the name now."
        )
    if query.action is Action.CANCEL:
        (change,) = changes.cancel(manager, found, 0)
    else:
        (change,) = changes.set_active(manager, found, query.action is Action.RELEASE)
    verb = "is " if change.message == change.result else ""
    return {"message": f"{change.name} {verb}{change.message}."}


def _pinned(manager: Manager, query: ActionQuery) -> list[NamedJob]:
    """The job, or none. A Workload's name has its job's UID in it, and deletions name a UID too."""
    for kind, job in jobs_named(manager, query.namespace, query.name):
        workload = manager.read(Workload, workload_key(job)[1], query.namespace)
        if workload and workload.uid == query.uid:
            return [NamedJob(kind, job, workload)]
    return []
