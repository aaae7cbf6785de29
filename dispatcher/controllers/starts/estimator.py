"""Estimates the starts in each tree of queues after something has happened in it.

It works on copies, and holds the scheduler's lock only while it takes them.
"""

import functools
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence

from cluster_adapters.kube.objects import Key
from dispatcher.api.budgets import BudgetState
from dispatcher.api.starts import StartEstimate
from dispatcher.api.workload import Workload
from dispatcher.cache.caches import Caches
from dispatcher.controllers.admissions import Admissions
from dispatcher.controllers.learner import Learner
from dispatcher.controllers.starts.observations import Observations
from dispatcher.controllers.starts.writes import EstimateWrites, Latest
from dispatcher.core.forecast.passing import Passing
from dispatcher.core.forecast.races import Fleet, OpenClusters
from dispatcher.core.forecast.recording import replacing, to_record
from dispatcher.core.forecast.snapshot import MOST_PENDING, Correction, Snapshot, Unknown, Wait
from dispatcher.core.forecast.snapshot import StartEstimate as Forecast
from dispatcher.core.forecast.starts import estimate_starts
from dispatcher.core.forecast.trees import TreeJobs, TreeName, by_tree, tree_name
from dispatcher.core.jobs.run_time import strictest
from dispatcher.core.prediction.lengths import ENOUGH
from dispatcher.core.scheduler import budgets, queueing
from dispatcher.core.scheduler.quota.requests import QuotaRequest, QuotaReservation, Shape
from dispatcher.core.scheduler.quota.tree import Tree
from dispatcher.core.scheduler.recent_usage.standings import members_of, standings

# So many jobs of each queue, and of all queues together, get a write for their first estimate.
_FRONT_OF_A_QUEUE = 200
_FRONT_OF_ALL = 2000
_TREES_AT_ONCE = 10
_MOST_GRANTS = 1000


class Estimator:
    def __init__(
        self,
        caches: Caches,
        admissions: Admissions,
        learner: Learner,
        enqueue: Callable[[Key], None],
        clock: Callable[[], float],
    ) -> None:
        self._caches = caches
        self._admissions = admissions
        self._learner = learner
        self.clock = clock
        self._began = clock() // 1
        self.seen = Observations(caches, admissions, clock)
        self.writes = EstimateWrites(caches, self._fleet, enqueue, clock)
        self._corrections: Mapping[str, Correction] = {}
        self._looked_at: object = None
        self._states: dict[TreeName, int] = {}
        """What each tree was like when it was last estimated, the longest ago first."""
        self._granted: defaultdict[TreeName, deque[QuotaReservation]] = defaultdict(
            lambda: deque(maxlen=_MOST_GRANTS)
        )

    def step(self) -> None:
        """Call it often, from one thread. It does nothing unless something has happened."""
        for grant in self.seen.catch_up():
            self._granted[tree_name(self._caches.config.tree.queue(grant.queue))].append(grant)
            self._looked_at = None
        # What other trees' jobs teach counts as an event whenever it has doubled.
        learned = (self.seen.past.learned // ENOUGH).bit_length(), self.seen.has_read_history
        present = self._admissions.revision, learned
        if self._admissions.open and self._looked_at != present:
            self._looked_at = present if self._estimate_changed_trees(learned) else None
        self.writes.release_some()

    def preview(self, workloads: Sequence[Workload]) -> list[StartEstimate]:
        """For jobs that would be submitted now, in this order. Any thread may call it."""
        obstacles = {workload.uid: self._obstacle(workload) for workload in workloads}
        in_line = (workload for workload in workloads if not obstacles[workload.uid])
        requests = {w.uid: request for w in in_line if (request := self.seen.request_of(w))}
        tree, running, pending = self._admissions.jobs()
        trees = by_tree(tree, running, [*pending, *requests.values()], self._usage())
        found: dict[str, Forecast] = {}
        new = {workload.uid: workload for workload in workloads}
        for name in {tree_name(tree.queue(request.queue)) for request in requests.values()}:
            found |= estimate_starts(self._snapshot(tree, trees[name], new.get), requests)
        now, previews = self.clock(), []
        for workload in workloads:
            if estimate := found.get(workload.uid):
                previews.append(to_record(estimate.start, now, estimate.ahead))
            else:
                unknown = obstacles[workload.uid] or Unknown.TOO_DEEP
                previews.append(StartEstimate(estimated_at=now, unknown=unknown))
        return previews

    def _obstacle(self, workload: Workload) -> str | None:
        """Why a new job would not be in line for quota."""
        caches, spec = self._caches, workload.spec
        context = caches.queue_context(workload.metadata.namespace, spec.queue_name)
        shape = caches.assess(workload)
        request = queueing.request_for(workload, shape, context, caches.views, self.clock())
        if not isinstance(request, QuotaRequest):
            return Unknown.NOT_ADMISSIBLE
        strained = budgets.strained(context.local_queue, context.global_queue, now=self.clock())
        spent = (limit.resource for _, limit in strained if limit.state is BudgetState.SPENT)
        return budgets.BUDGET_SPENT if any(budgets.asks_for(spec, r) for r in spent) else None

    def _estimate_changed_trees(self, learned: Hashable) -> bool:
        """Whether that was all of them."""
        tree, running, pending = self._admissions.jobs()
        trees, calibration = by_tree(tree, running, pending, self._usage()), self.seen.calibration
        waiting = {r.rank.uid for r in pending}
        for uid in self.writes.latest.keys() - waiting:
            self.writes.forget(uid)
        left = set(calibration.waiting()) - waiting
        for uid in left and left - {each.uid for each in running}:
            calibration.note_left(uid, self.clock(), granted=False)
        self._corrections = calibration.corrections(self.clock())
        for name in (self._states.keys() | self._granted.keys()) - trees.keys():
            self._states.pop(name, None)
            self._granted.pop(name, None)
        open_clusters = frozenset(
            (name, view.drain_at, frozenset(view.labels.items()))
            for name, view in self._caches.views.items()
            if not view.obstacle
        )
        states = {
            name: hash((tree, learned, open_clusters, jobs.state())) for name, jobs in trees.items()
        }
        changed = [
            name
            for name in dict.fromkeys([*(states.keys() - self._states.keys()), *self._states])
            if states[name] != self._states.get(name) or name in self._granted
        ]
        queues = sum(len(jobs.pending) for jobs in trees.values())
        front = max(min(_FRONT_OF_A_QUEUE, _FRONT_OF_ALL // max(queues, 1)), 1)
        for name in changed[:_TREES_AT_ONCE]:
            # Noted first, so that a tree which cannot be estimated holds up no other.
            self._states.pop(name, None)
            self._states[name] = states[name]
            snapshot = self._snapshot(tree, trees[name], self._workload)
            passing = Passing(snapshot, self._granted.pop(name, ()))
            self.writes.offer(dict(self._estimates(snapshot, passing, front)))
        self._void_those_pushed_back(trees)
        return len(changed) <= _TREES_AT_ONCE

    def _estimates(
        self, snapshot: Snapshot, passing: Passing, front: int
    ) -> Iterator[tuple[str, Latest]]:
        found, now = estimate_starts(snapshot), snapshot.now
        for requests in snapshot.pending.values():
            for request in requests:
                uid, estimate = request.uid, found.get(request.uid)
                if not (workload := self._workload(uid)):
                    continue
                latest = self.writes.latest.get(uid)
                place = estimate.ahead.pending if estimate else MOST_PENDING - 1
                if estimate and not latest and request.rank.since >= self._began:
                    self.seen.calibration.note_estimate(uid, request.queue, estimate, now)
                before = latest.estimate if latest else workload.status.start_estimate
                record = to_record(
                    estimate.start if estimate else Unknown.TOO_DEEP,
                    now,
                    estimate.ahead if estimate else None,
                    workload.metadata.namespace,
                    passing.notes(request, before) if place < front else None,
                )
                if not self.seen.has_read_history and before and before.estimated_at < self._began:
                    record = replacing(before, record)
                yield uid, Latest(workload.key, place, place < front, record)

    def _void_those_pushed_back(self, trees: Mapping[TreeName, TreeJobs]) -> None:
        lines = (requests for jobs in trees.values() for requests in jobs.pending.values())
        looked_at = {request.rank.uid for requests in lines for request in requests}
        latest, void = self.writes.latest, to_record(Unknown.TOO_DEEP, self.clock())
        self.writes.offer(
            {
                uid: Latest(latest[uid].key, MOST_PENDING, False, void)
                for uid in latest.keys() - looked_at
                if latest[uid].place < MOST_PENDING
            }
        )

    def _snapshot(
        self, tree: Tree, jobs: TreeJobs, workload_of: Callable[[str], Workload | None]
    ) -> Snapshot:
        fleet = self._fleet()

        @functools.cache
        def wait(queue: str, shape: Shape, clusters: OpenClusters) -> Wait | Unknown:
            dispatch, pods = tree.queue(queue).settings.dispatch, shape.options[0].assignments
            return fleet.wait_to_come(queue, dispatch, pods, clusters)

        def nodes(request: QuotaRequest) -> Wait | Unknown:
            if (workload := workload_of(request.uid)) is None:
                return Unknown.NO_HISTORY
            context = self._caches.queue_context(workload.key[0], workload.spec.queue_name)
            limits = strictest(context.local_queue, context.global_queue)
            clusters = fleet.open_to(workload, tree.queue(request.queue).settings.dispatch, limits)
            return wait(request.queue, request.shape, clusters)

        races = sorted(fleet.past.races(next(iter(jobs.pending))))
        return Snapshot(
            fleet.now,
            tree,
            jobs.running,
            jobs.pending,
            fleet.past.lengths,
            self.seen.arrivals,
            self._corrections,
            nodes,
            races[len(races) // 2] if races else 0.0,
            members_of(self._caches.local_queues.values(), self._caches.config.queues),
        )

    def _usage(self) -> dict[str, float]:
        caches = self._caches
        found = standings(caches.local_queues.values(), caches.config.queues, self.clock())
        return {"/".join(key): standing.score for key, standing in found.items()}

    def _fleet(self) -> Fleet:
        return Fleet(self.clock(), self._caches.views, self._learner.records, self.seen.past)

    def _workload(self, uid: str) -> Workload | None:
        """None for a request that is not a job's own, such as a growth."""
        key = self._admissions.key_of(uid)
        workload = self._caches.workloads.get(*key) if key else None
        return workload if workload and workload.uid == uid else None
