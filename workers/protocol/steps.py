"""One step of a job's way. Its span's ids follow from the step and the Workload's UID alone.

So every process, and every later leader, gives a span the same id and the same parent.
"""

import functools
import hashlib
import re
from dataclasses import dataclass, replace
from enum import StrEnum

_SEPARATOR = "|"
_INVALID = re.compile(r"[|\s]")
_MAX_WORD = 64
_FIELDS = 8


class StepType(StrEnum):
    QUEUE = "queue"
    HELD = "held"
    ATTEMPT = "attempt"
    CHOICE = "choice"
    FLAVOR = "flavor"
    RACE = "race"
    COMMIT = "commit"
    START = "start"
    PODS_READY = "pods ready"
    RUN = "run"
    GROWTH = "growth"
    WITHDRAWAL = "withdrawal"
    EVICTION = "eviction"
    FAILOVER = "failover"
    REQUEST_CAPACITY = "request capacity"
    CREATE_COPY = "create copy"
    START_COPY = "start copy"
    CLEAN_UP = "clean up"


WORKER_PARENTS = {
    StepType.REQUEST_CAPACITY: StepType.RACE,
    StepType.CREATE_COPY: StepType.COMMIT,
    StepType.START_COPY: StepType.START,
    StepType.CLEAN_UP: StepType.WITHDRAWAL,
}
"""What workers do, each with the dispatcher's step that it serves."""

PARENTS = frozenset({StepType.ATTEMPT, StepType.CHOICE, StepType.FLAVOR, *WORKER_PARENTS.values()})
"""Each happens once for its attempt, cluster and serial, so its id needs no time."""


@dataclass(frozen=True)
class Step:
    act: StepType
    attempt: int = 0
    cluster: str = ""
    serial: int = 0
    start: float = 0.0
    end: float | None = None
    outcome: str = ""
    reason: str = ""

    @functools.cached_property
    def identity(self) -> str:
        when = "" if self.act in PARENTS else f"{self.start:.3f}"
        return f"{self.act}/{self.attempt}/{self.cluster}/{self.serial}/{when}"

    @property
    def parent(self) -> "Step | None":
        """As far as its identity goes. None is the root."""
        if act := WORKER_PARENTS.get(self.act):
            return Step(act, self.attempt, self.cluster, 0 if act is StepType.RACE else self.serial)
        within_attempt = self.attempt and self.act != StepType.ATTEMPT
        return Step(StepType.ATTEMPT, self.attempt) if within_attempt else None

    def ended(self, at: float, outcome: str, reason: str = "") -> "Step":
        return replace(self, end=max(at, self.start), outcome=outcome, reason=reason or self.reason)

    def line(self) -> str:
        """As a Workload records it. An API server handles a string far faster than an object."""
        end = "" if self.end is None else f"{self.end:.3f}"
        words = (_INVALID.sub(" ", word[:_MAX_WORD]) for word in (self.outcome, self.reason))
        fields = (self.act, self.attempt, self.cluster, self.serial, f"{self.start:.3f}", end)
        return _SEPARATOR.join(map(str, (*fields, *words)))

    # Every change of a Workload goes over the lines of its earlier steps again.
    @classmethod
    @functools.lru_cache(maxsize=1024)
    def parse(cls, line: str) -> "Step | None":
        """None for a line that this version does not know."""
        try:
            act, attempt, cluster, serial, start, end, *words = line.split(_SEPARATOR)[:_FIELDS]
            times = _moment(start), _moment(end) if end else None
            return cls(StepType(act), int(attempt), cluster, int(serial), *times, *words)
        except ValueError:
            return None


def trace_id(workload_uid: str) -> str:
    digits = workload_uid.replace("-", "")
    return digits if len(digits) == 32 else _digest(workload_uid, 32)


def span_id(workload_uid: str, step: Step | None) -> str:
    return _digest(f"{workload_uid}/{step.identity if step else ''}", 16)


def _digest(text: str, digits: int) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:digits]


def _moment(text: str) -> float:
    if not 0 <= (seconds := float(text)) < 2**33:
        raise ValueError(text)
    return seconds
