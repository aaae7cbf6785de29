"""Admission to Roadstead's own queues: the core's scheduler, shared between threads."""

import contextlib
import math
import threading
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import replace

from cluster_adapters.kinds.registry import kind_for
from cluster_adapters.kube.objects import Key, Obj
from dispatcher.api.base import Cause
from dispatcher.api.dispatch import FailoverPolicy
from dispatcher.api.workload import Phase, Workload
from dispatcher.cache.caches import Caches, ConfigSnapshot
from dispatcher.cache.workload_cache import CachedWorkload
from dispatcher.controllers.arrivals import Arrivals
from dispatcher.controllers.budgets import Budgets
from dispatcher.core.jobs import run_time
from dispatcher.core.scheduler import queueing, reservations, successors, updates
from dispatcher.core.scheduler.backfill.lengths import Lengths
from dispatcher.core.scheduler.quota.requests import QuotaRequest, QuotaReservation, Shape
from dispatcher.core.scheduler.quota.scheduler import Scheduler
from dispatcher.core.scheduler.quota.tree import Tree
from dispatcher.core.scheduler.quota.usage import Usage
from dispatcher.core.scheduler.recent_usage.account import Account
from dispatcher.core.scheduler.recent_usage.standings import members_of
from dispatcher.core.scheduler.spare_quota import SpareQuota
from dispatcher.core.scheduler.unread import queues_to_pause
from dispatcher.core.scheduler.verdicts import preemptor_of, with_verdict
from dispatcher.core.state.alternatives import is_sold_out
from dispatcher.core.state.decision_input import DecisionInput
from dispatcher.core.state.phases import STARTED, waits_in_queue

Queued = Sequence[tuple[Key, QuotaRequest]]

_INHERITED_AT_ONCE = 1000


class Admissions:
    def __init__(
        self,
        caches: Caches,
        budgets: Budgets,
        enqueue: Callable[[Key], None],
        usage_changed: Callable[[], None],
        clock: Callable[[], float],
    ) -> None:
        self._caches = caches
        self._budgets = budgets
        self._enqueue = enqueue
        self._usage_changed = usage_changed
        self._clock = clock
        self._scheduler = Scheduler(Tree())
        self._spare = SpareQuota(self._scheduler)
        self._config: ConfigSnapshot | None = None
        self._keys: dict[str, Key] = {}
        self._unseen: set[Key] = set()
        self._inheriting = False
        self._unread: Sequence[Workload] | None = None
        self._arrivals = Arrivals()
        self._review_at = math.inf
        self._lock = threading.Lock()
        self.revision = 0
        """Rises whenever the scheduler may have changed."""

    def inherit(
        self, recorded: Sequence[CachedWorkload], keys: Iterable[Key], queued: Queued, *, last: bool
    ) -> None:
        """Loads recorded quota and pending jobs on becoming leader. The first call has all holders.

        No quota is granted until each of the `keys` has been reconciled once.
        """
        with self._lock:
            self._unseen.update(keys)
            self._inheriting = True
        workloads = [each.like for each in recorded if not (each.packed or each.like.closed)]
        inputs = DecisionInput(self._clock(), self._caches.views)
        holders = [workload for workload in workloads if workload.status.admission]
        # A deposed leader's grant can land late, and its successor die before taking it back.
        holders.sort(key=lambda w: (w.status.phase is Phase.RACING, w.status.raced_at or 0))
        with self._using_scheduler():
            for workload in holders:
                if serving := reservations.other_copies(workload.status):
                    held = replace(self._reservation_of(workload), usage=serving)
                    self._spare.reserve(held, trusted=True)
            for workload in holders:
                self._reserve(workload, trusted=workload.status.phase is not Phase.RACING)
            for workload in holders:
                self._spare.hold(workload)
        for workload in workloads:
            if workload.status.preemption:
                self.admit(workload, inputs)
        # A grant takes effect only when the job's own reconcile records it, so this is safe.
        for start in range(0, len(queued), _INHERITED_AT_ONCE):
            with self._using_scheduler():
                for key, request in queued[start : start + _INHERITED_AT_ONCE]:
                    self._keys[request.uid] = key
                    self._scheduler.submit(request)
        with self._using_scheduler():
            self._inheriting = False
            if last:
                self._unread = ()
                self._scheduler.pause(frozenset())

    def note_unread(self, samples: Sequence[Workload] | None) -> None:
        """One of each shape in the backlog that is still being read. None if they are not known."""
        with self._using_scheduler():
            self._unread = samples

    @property
    def open(self) -> bool:
        return not (self._unseen or self._inheriting or self._unread is None)

    def expect(self, key: Key, job: Obj) -> None:
        """Notes the arrival of a new job. Call it before the job's key is enqueued."""
        local = self._caches.local_queues.get(key[0], self._caches.queue_name(job))
        root = self._caches.config.tree.queue(local.spec.target if local else "").root
        with self._lock:
            # By name, since the nodes are rebuilt whenever a queue changes.
            self._arrivals.expect(key, (root.name, root.is_queue))

    @contextlib.contextmanager
    def reconciling(self, key: Key) -> Iterator[None]:
        with self._lock:
            self._arrivals.reconcile_started(key)
        try:
            yield
        finally:
            with self._using_scheduler():
                self._unseen.discard(key)
                self._arrivals.reconcile_ended(key)

    def review(self) -> float:
        """Retries pending jobs after queue changes and timeouts. Returns when to call it again."""
        with self._using_scheduler():
            self._scheduler.review(self._clock())
        with self._lock:
            self._review_at = self._scheduler.review_at if self.open else math.inf
            return self._review_at

    def admit(self, workload: Workload, inputs: DecisionInput) -> DecisionInput:
        """Requests quota for a pending job. For any other, confirms its quota and its growth."""
        status, config = workload.status, self._caches.config
        if (admission := status.admission) is None:
            return self._admit_pending(workload, inputs)
        local = self._caches.local_queues.get(workload.key[0], workload.spec.queue_name)
        queue = config.queues.get(admission.global_queue)
        cluster = self._caches.views.get(status.cluster_name or "")
        growth = queueing.growth_for(workload, local, queue, cluster, config.tree, config.flavors)
        if workload.spec.serving:
            update = inputs.edit_refused or updates.next_admission(workload, queue, config.flavors)
            inputs = replace(inputs, update=update)
        running = status.phase in STARTED
        stopped = queueing.stopped(local, queue, running=running) or self._budgets.spent(
            workload, local, queue, running=running
        )
        if moving := successors.is_wanted(status):
            context = self._caches.queue_context(workload.key[0], workload.spec.queue_name)
            ways = self._caches.assess(workload)
            growth = inputs.edit_refused or successors.successor_request(
                workload, ways, context, inputs
            )
        if isinstance(growth, QuotaRequest):
            growth = self._budgets.spent(workload, local, queue) or growth
        queue_restarts = not queue or queue.spec.dispatch.failover.policy is FailoverPolicy.RESTART
        knows_all = self.open and not self._unread
        shape = self._caches.assess(workload) if knows_all and is_sold_out(status) else None
        same_queue = local is not None and local.spec.target == admission.global_queue
        further = shape if isinstance(shape, Shape) and same_queue and not stopped else None
        with self._using_scheduler(workload.uid):
            if isinstance(growth, QuotaRequest):
                self._submit(workload, growth)
            else:
                self._release(reservations.growth_uid(workload.uid))
            backed = self._reserve(workload, trusted=reservations.is_irrevocable(status))
            self._spare.hold(workload)
            self._schedule(workload.uid)
            inputs = replace(
                inputs,
                spare=self._spare.verdict(workload, further, inputs.now),
                over_quota=not backed,
                queue_stopped=stopped,
                queue_restarts=queue_restarts,
                preempted_by=preemptor_of(self._scheduler, workload.uid),
                verdict=growth if isinstance(growth, Cause) else None,
            )
            if queue and isinstance(growth, QuotaRequest) and not self._spare.withholds(growth.uid):
                inputs = with_verdict(inputs, self._scheduler, workload, growth, queue)
            if moving:
                return inputs
            return replace(inputs, verdict=None, growth_verdict=inputs.verdict)

    def reconsider(self, changed: Collection[Key], publish: Callable[[], None]) -> dict[Key, bool]:
        """Lets these queues' budgets open or close, for all their pending jobs at one stroke.

        Returns the jobs to reconcile, in order, each with whether it can wait for its turn.
        """
        caches, now = self._caches, self._clock()
        holders, waiting = [], []
        for alike in caches.workloads.alike():
            workload = alike[0].like
            home, admission = workload.key[0], workload.status.admission
            if workload.status.result or not (admission or waits_in_queue(workload, now)):
                continue
            local = caches.local_queues.get(home, workload.spec.queue_name)
            target = admission.global_queue if admission else local.spec.target if local else ""
            if (home, workload.spec.queue_name) not in changed and ("", target) not in changed:
                continue
            served = [e for e in alike if caches.served is None or e.key in caches.served]
            if admission:
                holders += [each.key for each in served]
            elif queue := caches.config.queues.get(target):
                waiting += [(each.rank(queue.spec), each, local, queue) for each in served]
        keys = dict.fromkeys(holders, False)
        waiting.sort(key=lambda each: each[0])
        with self._using_scheduler():
            publish()
            for _, each, local, queue in waiting:
                latest = (caches.workloads.entry(each.key) or each).like.status
                spent = not latest.admission and self._budgets.spent(each.like, local, queue)
                keys[each.key] = bool(spent) and latest.preemption is None
                if spent:
                    self._release(each.uid)
                elif each.uid not in self._keys:
                    root = self._scheduler.tree.queue(queue.name).root
                    self._arrivals.expect(each.key, (root.name, root.is_queue))
        return keys

    def release(self, uid: str) -> None:
        with self._using_scheduler():
            self._release(uid)
            self._release(reservations.growth_uid(uid))

    def usage(self, queue: str) -> tuple[Usage, int]:
        with self._lock:
            return self._scheduler.used(queue), self._scheduler.holders(queue)

    def accounts(self) -> dict[tuple[str, str], Account]:
        """Recent usage, by GlobalQueue and LocalQueue."""
        with self._lock:
            self._configure()
            return self._scheduler.recent.accounts()

    def predict_with(self, lengths: Lengths) -> None:
        with self._using_scheduler():
            self._scheduler.predict_with(lengths)

    def jobs(self) -> tuple[Tree, list[QuotaReservation], list[QuotaRequest]]:
        """Those that hold quota and those that wait for it, in no order."""
        with self._lock:
            tree, (holders, requests) = self._scheduler.tree, self._scheduler.jobs()
        waiting = [each for uid, each in requests.items() if uid not in holders]
        return tree, list(holders.values()), waiting

    def submitted(self, uid: str) -> QuotaRequest | None:
        return self._scheduler.request(uid)

    def key_of(self, uid: str) -> Key | None:
        return self._keys.get(uid)

    def request_for(self, workload: Workload, now: float) -> QuotaRequest | Cause | None:
        """A pending job's request, or why it may make none. None until its budgets are counted."""
        shape = self._caches.assess(workload)
        context = self._caches.queue_context(workload.key[0], workload.spec.queue_name)
        request = queueing.request_for(workload, shape, context, self._caches.views, now)
        queues = context.local_queue, context.global_queue
        if isinstance(request, Cause):
            return request
        if not self._budgets.is_counted(workload, *queues):
            return None
        used_up = run_time.used_up(workload, run_time.strictest(*queues))
        return used_up or self._budgets.spent(workload, *queues) or request

    def _admit_pending(self, workload: Workload, inputs: DecisionInput) -> DecisionInput:
        context = self._caches.queue_context(workload.key[0], workload.spec.queue_name)
        request = self.request_for(workload, inputs.now)
        # Its queue may have been created in between, and that brings another reconcile.
        if request is None or not (context.global_queue or isinstance(request, Cause)):
            return inputs
        if limits := run_time.strictest(context.local_queue, context.global_queue):
            inputs = replace(inputs, run_time=limits)
        if isinstance(request, Cause):
            self.release(workload.uid)
            return replace(inputs, verdict=request)
        assert context.global_queue is not None
        with self._using_scheduler(workload.uid):
            self._spare.release(workload.uid)
            if self._arrivals.defer(workload.key, request):
                return inputs
            self._release(reservations.growth_uid(workload.uid))
            self._submit(workload, request)
            self._schedule(workload.uid)
            if self._spare.withholds(request.uid):
                # For a moment only, which is not worth a write.
                return inputs
            return with_verdict(inputs, self._scheduler, workload, request, context.global_queue)

    @contextlib.contextmanager
    def _using_scheduler(self, caller: str = "") -> Iterator[None]:
        with self._lock:
            # Done here, so that a burst of queue changes costs one rebuild.
            self._configure()
            yield
            for key, request in self._arrivals.take_due():
                self._keys[request.uid] = key
                self._scheduler.submit(request)
                self._enqueue(key)
            self._schedule(caller)
            self.revision += 1

    def _configure(self) -> None:
        if self._config is (config := self._caches.config):
            return
        self._config = config
        if self._scheduler.tree is not config.tree:
            self._scheduler.configure(config.tree)
        local_queues = self._caches.local_queues.values()
        self._scheduler.set_local_queues(members_of(local_queues, config.queues))

    def _reserve(self, workload: Workload, *, trusted: bool) -> bool:
        self._keys[workload.uid] = workload.key
        return self._spare.reserve(self._reservation_of(workload), trusted=trusted)

    def _reservation_of(self, workload: Workload) -> QuotaReservation:
        assert workload.status.admission is not None
        queue = self._scheduler.tree.queue(workload.status.admission.global_queue)
        held = reservations.reservation_of(workload, queue.settings, self._caches.views)
        if kind_for(workload.spec.job_ref.api_version, workload.spec.job_ref.kind) is None:
            # Nothing can stop it, so a preemptor would wait for ever.
            held = replace(held, protected_until=math.inf)
        return held

    def _submit(self, workload: Workload, request: QuotaRequest) -> None:
        self._keys[request.uid] = workload.key
        self._scheduler.submit(request)
        if workload.status.preemption:
            self._scheduler.resume(request.uid, workload.status.preemption)

    def _release(self, uid: str) -> None:
        if self._keys.pop(uid, None):
            self._scheduler.release(uid)
            self._spare.release(uid)

    def _queues_to_pause(self) -> frozenset[str]:
        caches, shapes = self._caches, []
        for sample in self._unread or ():
            local = caches.local_queues.get(sample.key[0], sample.spec.queue_name)
            if local and isinstance(shape := caches.assess(sample), Shape):
                shapes.append((local.spec.target, shape))
        return queues_to_pause(self._scheduler, caches.config.queues, shapes)

    def _schedule(self, caller: str) -> None:
        due = self._scheduler.changed or self._scheduler.review_at < self._review_at
        if not self.open or not (due or self._spare.changed):
            return
        if self._unread:
            self._scheduler.pause(self._queues_to_pause())
        for uid in self._spare.admit(self._clock()):
            if uid != caller and uid in self._keys:
                self._enqueue(self._keys[uid])
        self._usage_changed()
