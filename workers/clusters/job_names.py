"""Lets the Jobs of a burst check their names against watches, which saves a read for each."""

import threading
from collections import deque
from typing import Any

from cluster_adapters.kube.informer import Informer
from cluster_adapters.kube.objects import Key
from workers.capacity import recent_templates


class JobNames:
    """A name that was taken a moment ago only wastes a request, since the copy then conflicts."""

    def __init__(self, copies: Informer[Any], other_jobs: Informer[bool]) -> None:
        """The second is started by the first burst."""
        self._copies, self._other_jobs = copies, other_jobs
        self._asked_at: deque[float] = deque(maxlen=recent_templates.BURST)
        self._watching = False
        self._lock = threading.Lock()

    def is_free(self, job: Key, now: float) -> bool:
        """False if it has to be read."""
        with self._lock:
            times = self._asked_at
            times.append(now)
            if len(times) != times.maxlen or now - times[0] >= recent_templates.GOOD_FOR:
                return False
            begins, self._watching = not self._watching, True
        if begins:
            self._other_jobs.start()
        return all(
            each.synced.is_set() and not each.failure and not each.get(*job)
            for each in (self._copies, self._other_jobs)
        )

    def stop(self) -> None:
        self._other_jobs.stop()
