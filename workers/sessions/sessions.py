"""The sessions of one worker: their own threads and their own cap, apart from convergence."""

import asyncio
import contextlib
import threading
from collections.abc import Callable
from functools import partial

import structlog

from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.client import KubeClient
from cluster_adapters.kube.errors import KubeError
from workers.protocol.errors import BusError
from workers.protocol.sessions import SESSIONS_PER_CLUSTER, End, Failure, SessionKeys, write_note
from workers.sessions.bus import SessionBus, SessionOverError
from workers.sessions.pods import NoSuchTargetError

log = structlog.get_logger()


class Sessions:
    def __init__(self, client_of: Callable[[str], KubeClient], bus: SessionBus) -> None:
        self._client_of = client_of
        self._bus = bus
        self._open: dict[SessionKeys, str] = {}
        self._lock = threading.Lock()

    def open(self, cluster: str, session: str) -> None:
        """Returns at once, so that a session holds none of Celery's threads."""
        keys = SessionKeys.of(cluster, session)
        with self._lock:
            if keys in self._open:
                return
            if has_room := list(self._open.values()).count(cluster) < SESSIONS_PER_CLUSTER:
                self._open[keys] = cluster
        if has_room:
            serving = self._serve(cluster, keys)
            threading.Thread(
                target=asyncio.run, args=[serving], name="pod-session", daemon=True
            ).start()
        else:
            limit = f"The worker has its limit of {SESSIONS_PER_CLUSTER} sessions on {cluster}."
            self._finish(keys, Failure.of(f"{limit} Try later.", 429))

    def stop(self) -> None:
        with self._lock:
            sessions = list(self._open)
        for keys in sessions:
            if not self._finish(keys, Failure.of("The worker is stopping. Try again.")):
                return

    async def _serve(self, cluster: str, keys: SessionKeys) -> None:
        # Imported here, since its libraries are large and many a worker never has a session.
        from workers.sessions.session import NotAllowedError, Session

        codes: dict[type, int] = {NotAllowedError: 403, NoSuchTargetError: 404}
        last: End | Failure = Failure.of("The worker failed, and its own log says why.")
        try:
            last = await Session(self._bus, keys, partial(self._client_of, cluster)).run()
        except KubeError as error:
            last = Failure.of(f"Cluster {cluster}: {error}")
        except ExplainedError as error:
            last = Failure.of(error, codes.get(type(error), 500))
        except Exception:
            log.exception("a session failed", cluster=cluster)
        with self._lock:
            del self._open[keys]
        self._finish(keys, last)

    def _finish(self, keys: SessionKeys, last: End | Failure) -> bool:
        """False if Redis does not answer."""
        try:
            with contextlib.suppress(SessionOverError):
                self._bus.put(keys, write_note(last))
        except BusError:
            return False
        return True
