"""The Celery app, set up for tasks that only name a key, and so may be lost or repeated."""

import time
from typing import Any

from celery import Celery
from kombu.exceptions import OperationalError

from cluster_adapters.errors import ExplainedError
from workers.bus.base import TIMEOUT, Bus, task_queue
from workers.protocol.wire import cluster_key
from workers.runtime.settings import Settings

CONVERGE_TASK = "roadstead.converge"
LOGS_TASK = "roadstead.logs"
SESSION_TASK = "roadstead.session"

_OBSERVER_SECONDS = 1.5


def make_app(settings: Settings) -> Any:
    app = Celery("roadstead", broker=settings.redis_connection_url(), set_as_current=False)
    app.conf.update(
        accept_content=["json"],
        task_ignore_result=True,
        task_default_queue="roadstead:idle",
        broker_connection_max_retries=None,
        broker_connection_retry_on_startup=True,
        broker_connection_timeout=TIMEOUT,
        broker_transport_options={
            # With it, a Redis restart can kill a worker that holds unacknowledged messages.
            "ack_emulation": False,
            "socket_timeout": TIMEOUT,
            "socket_connect_timeout": TIMEOUT,
            "socket_keepalive": True,
        },
        worker_enable_remote_control=False,
        worker_prefetch_multiplier=4,
        worker_cancel_long_running_tasks_on_connection_loss=False,
    )
    return app


class TaskBus(Bus):
    """A connection that also sends tasks to a cluster's workers."""

    def __init__(self, settings: Settings) -> None:
        super().__init__(settings)
        self._celery = make_app(settings)

    def _require_worker(self, cluster: str) -> None:
        """Tasks must not pile up without a worker. It waits, in case the observer is changing."""
        deadline = time.monotonic() + _OBSERVER_SECONDS
        with self._explained():
            while not self._redis.exists(cluster_key(cluster, "observer")):
                if time.monotonic() > deadline:
                    raise no_worker(cluster)
                time.sleep(_OBSERVER_SECONDS / 6)

    def _send_task(self, task: str, cluster: str, key: str, **options: Any) -> None:
        options |= {"queue": task_queue(cluster), "ignore_result": True, "retry": False}
        # A list in Redis needs no declaration, and nothing shows the arguments as text.
        options |= {"declare": [], "argsrepr": "", "kwargsrepr": ""}
        with self._explained():
            try:
                self._celery.send_task(task, (cluster, key), **options)
            except OperationalError:
                raise ConnectionError from None


def no_worker(cluster: str) -> ExplainedError:
    return ExplainedError(
        f"No worker serves cluster {cluster}. Start one with `roadstead worker`, "
        "and see `roadstead cluster list`."
    )
