"""The cap on one cluster's calls in flight."""

import threading
from collections.abc import Callable

import structlog

from cluster_adapters.backoff import Backoff
from workers.bus import BusError

log = structlog.get_logger()

# Beyond this a nudge is dropped; the dispatcher sends it again.
MAX_WAITING = 100_000


class Backlog:
    """Keys that wait for one of a cluster's slots.

    A thread that finds the slots full leaves its key to their holders and returns at once, so a
    cluster that hangs ties up only its own slots. No key is handled by two threads at a time.
    """

    def __init__(self, slots: int, handle: Callable[[str, str | None], None]) -> None:
        self._free_slots = slots
        self._handle = handle
        self._waiting: dict[str, str | None] = {}
        """Each key, with the trace context of its latest task."""
        self._in_hand: set[str] = set()
        self._lock = threading.Lock()
        self._closed = threading.Event()

    def offer(self, key: str, context: str | None = None) -> bool:
        """Queues the key. True gives the caller a slot, and with it the duty to `drain`."""
        with self._lock:
            if len(self._waiting) < MAX_WAITING:
                self._waiting[key] = context or self._waiting.get(key)
            if self._free_slots == 0 or key in self._in_hand:
                return False
            self._free_slots -= 1
            return True

    def drain(self) -> None:
        backoff = Backoff(first=0.2, most=5.0)
        key = None
        while nudge := self._next(done=key):
            key, context = nudge
            try:
                self._handle(key, context)
                backoff.reset()
            except BusError:
                # The nudge may have come from a watch event, which nobody would send again.
                with self._lock:
                    self._waiting.setdefault(key, context)
                self._closed.wait(backoff.next())
            except Exception:
                log.exception("an order could not be handled", key=key)

    def close(self) -> None:
        """Calls in flight finish; no new one starts."""
        self._closed.set()

    def _next(self, done: str | None) -> tuple[str, str | None] | None:
        with self._lock:
            self._in_hand.discard(done or "")
            key = next((key for key in self._waiting if key not in self._in_hand), None)
            if key is None or self._closed.is_set():
                self._free_slots += 1
                return None
            self._in_hand.add(key)
            return key, self._waiting.pop(key)
