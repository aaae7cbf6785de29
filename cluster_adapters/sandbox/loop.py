"""The thread that each simulator runs on."""

import threading
import time
from collections.abc import Callable

import structlog

from cluster_adapters.backoff import Backoff
from cluster_adapters.kube.errors import KubeError

log = structlog.get_logger()

# Events that arrive within this time are handled together.
_BREATH_SECONDS = 0.02


class Loop:
    """Calls `step` when woken, or after the seconds that it last returned. No error ends it."""

    def __init__(self, name: str, step: Callable[[], float]) -> None:
        self._name = name
        self._step = step
        self._woken = threading.Event()

    def start(self) -> None:
        threading.Thread(target=self._run, name=self._name, daemon=True).start()

    def wake(self) -> None:
        self._woken.set()

    def _run(self) -> None:
        backoff = Backoff(first=0.1, most=2.0)
        while True:
            self._woken.clear()
            try:
                pause = self._step()
            except KubeError as error:
                log.warning("a call failed", loop=self._name, error=str(error))
                time.sleep(backoff.next())
            except Exception:
                log.exception("a step failed", loop=self._name)
                time.sleep(backoff.next())
            else:
                backoff.reset()
                self._woken.wait(pause)
                time.sleep(_BREATH_SECONDS)
