"""What the leader has seen of jobs: which came, which got quota, and how long they ran."""

import heapq
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from operator import attrgetter

from dispatcher.api.workload import Phase, Workload, WorkloadStatus
from dispatcher.cache.caches import Caches
from dispatcher.controllers.admissions import Admissions
from dispatcher.core.forecast.calibration import Calibration
from dispatcher.core.forecast.past import MOST_RUNS, Past, Run
from dispatcher.core.forecast.snapshot import MOST_ARRIVALS
from dispatcher.core.history.runs import run_of
from dispatcher.core.jobs.run_time import strictest
from dispatcher.core.scheduler import reservations
from dispatcher.core.scheduler.quota.requests import QuotaRequest, QuotaReservation, Shape

_MOST_UNREAD = 20_000


class Observations:
    """Any thread may tell it something. That takes effect in `catch_up`, on a single thread."""

    def __init__(self, caches: Caches, admissions: Admissions, clock: Callable[[], float]) -> None:
        self._caches = caches
        self._admissions = admissions
        self._clock = clock
        self.past = Past()
        self.calibration = Calibration()
        self.arrivals: Sequence[QuotaRequest] = ()
        self._arrivals: deque[QuotaRequest] = deque(maxlen=MOST_ARRIVALS)
        self._granted: list[QuotaReservation] = []
        self._unread: deque[Callable[[], None]] = deque(maxlen=_MOST_UNREAD)
        self._earlier: deque[Sequence[Run]] = deque()
        self.has_read_history = False
        self._inherited = False
        self._arrived_before: set[str] = set()

    def workload_changed(self, old: Workload | None, new: Workload | None) -> None:
        if old is None or new is None or old.uid != new.uid:
            if new:
                self._unread.append(partial(self._arrived, new))
        elif old.status.phase is not new.status.phase:
            self._unread.append(partial(self._moved, old.status.phase, new))

    def add_earlier(self, runs: Sequence[Run]) -> None:
        self._earlier.append(runs)

    def catch_up(self) -> list[QuotaReservation]:
        """Returns the grants since the last call."""
        if not self._inherited:
            self._inherited = True
            self._inherit()
        while self._earlier:
            self.has_read_history = True
            if (past := self.past.with_earlier(self._earlier.popleft())) is not self.past:
                self._adopt(past)
        for _ in range(len(self._unread)):
            self._unread.popleft()()
        granted, self._granted, self.arrivals = self._granted, [], tuple(self._arrivals)
        return granted

    def request_of(self, workload: Workload) -> QuotaRequest | None:
        """As the job first asked for quota, whatever has become of it since."""
        new = workload.model_copy(update={"status": WorkloadStatus()})
        context = self._caches.queue_context(new.metadata.namespace, new.spec.queue_name)
        queue, shape = context.global_queue, self._caches.assess(new)
        if queue is None or not isinstance(shape, Shape):
            return None
        limits = strictest(context.local_queue, queue)
        return reservations.request_of(new, queue.name, queue.spec, shape, limits)

    def _inherit(self) -> None:
        """What is still on the manager needs no database."""
        cache = self._caches.workloads
        self._adopt(self.past.with_earlier(_latest_runs(cache.outside_backlog())))
        submission = attrgetter("submitted_at", "submit_order")
        newest = heapq.nlargest(MOST_ARRIVALS, cache.entries(), key=submission)
        for each in reversed(newest):
            if workload := each.read():
                self._arrived(workload)
        self._arrived_before = {each.uid for each in newest}

    def _adopt(self, past: Past) -> None:
        self.past = past
        self._admissions.predict_with(past.lengths)

    def _arrived(self, workload: Workload) -> None:
        if workload.uid not in self._arrived_before and (request := self.request_of(workload)):
            self._arrivals.append(request)

    def _moved(self, before: Phase, workload: Workload) -> None:
        status = workload.status
        if run := run_of(workload):
            self.past.learn(run)
        if before is not Phase.PENDING:
            return
        if (admission := status.admission) is None:
            self.calibration.note_left(workload.uid, self._clock(), granted=False)
            return
        self.calibration.note_left(workload.uid, status.raced_at or self._clock(), granted=True)
        queue = self._caches.config.tree.queue(admission.global_queue)
        self._granted.append(reservations.reservation_of(workload, queue.settings, {}))


def _latest_runs(workloads: Iterable[Workload]) -> Iterator[Run]:
    ends = ((w.status.result.finished_at, w.uid, w) for w in workloads if w.status.result)
    return filter(None, (run_of(each[2]) for each in heapq.nlargest(MOST_RUNS, ends)))
