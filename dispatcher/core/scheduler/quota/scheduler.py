"""The scheduler: it tracks reserved quota and pending requests, and admits and preempts jobs."""

import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from dispatcher.api.queues import QueueingStrategy, StopPolicy
from dispatcher.api.workload import Preemption, Victim
from dispatcher.core.scheduler.backfill.lengths import Lengths, NoHistory
from dispatcher.core.scheduler.backfill.planner import Planner
from dispatcher.core.scheduler.backfill.reservation import BackfillReservation
from dispatcher.core.scheduler.quota.cycle import SchedulingCycle
from dispatcher.core.scheduler.quota.loop_guard import PreemptionLoopGuard
from dispatcher.core.scheduler.quota.pending_queue import PendingQueue
from dispatcher.core.scheduler.quota.requests import Choice, QuotaRequest, QuotaReservation
from dispatcher.core.scheduler.quota.reviews import Reviews
from dispatcher.core.scheduler.quota.state import PendingPreemption, QuotaState
from dispatcher.core.scheduler.quota.tree import Node, Tree
from dispatcher.core.scheduler.quota.usage import Usage, beyond, total
from dispatcher.core.scheduler.quota.usage_tree import UsageTree
from dispatcher.core.scheduler.quota.waiting import WaitingIndex
from dispatcher.core.scheduler.recent_usage.ledger import Members, RecentUsage
from dispatcher.core.scheduler.recent_usage.pending import PendingByUsage

# Predictions move with time, and with what other trees' jobs teach. Slurm's bf_interval is alike.
_BACKFILL_INTERVAL = 60.0


class Scheduler:
    """Holds what the Workloads record, plus grants and preemptions that are not recorded yet.

    Those count from the moment they are made, so a write whose outcome is unknown can never hand
    out the same quota twice. Victims learn of a preemption only once it is recorded.
    """

    def __init__(self, tree: Tree, lengths: Lengths | None = None) -> None:
        self._state = QuotaState(tree)
        self._waiting = WaitingIndex(self._state)
        self._reviews = Reviews()
        self._pending: defaultdict[str, PendingQueue] = defaultdict(PendingQueue)
        self._lengths = lengths or NoHistory()
        self._planner = Planner(self._state, self._pending, self._lengths)
        self._backfill_at = math.inf
        self._requests: dict[str, QuotaRequest] = {}
        self._grants: dict[str, Choice] = {}
        self._resumed: dict[str, Preemption] = {}
        self._unbacked: set[str] = set()
        self._paused: frozenset[str] = frozenset()
        self._loop_guard = PreemptionLoopGuard()
        self._changed: dict[str, None] = {}
        self._reviewed: dict[str, None] = {}
        self._freed: dict[Node, None] = {}
        self._affected: dict[str, None] = {}

    @property
    def tree(self) -> Tree:
        return self._state.tree

    @property
    def recent(self) -> RecentUsage:
        return self._state.recent

    def set_local_queues(self, members: Mapping[str, Members]) -> None:
        """Of every queue that is ordered by usage. See `members_of`."""
        self._changed |= dict.fromkeys(self.recent.set_members(members))

    def configure(self, tree: Tree) -> None:
        self._state = self._state.under(tree)
        self._waiting, self._reviews = WaitingIndex(self._state), Reviews()
        self._planner = Planner(self._state, self._pending, self._lengths)
        for reservation in self._state.reservations.values():
            self._reviews.note_protection(reservation.queue, reservation.protected_until)
        self._changed |= dict.fromkeys(self._pending)
        self._freed = {
            tree.queue(pending.request.queue).root: None
            for pending in self._state.preemptions.values()
        }

    def predict_with(self, lengths: Lengths) -> None:
        """Call it again if the model has learned much at once, so that all is predicted anew."""
        self._lengths = lengths
        self.configure(self.tree)

    def pause(self, queues: frozenset[str]) -> None:
        """These admit no job until the next call."""
        if queues != self._paused:
            self._paused = queues
            self.configure(self.tree)

    def reserve(
        self,
        reservation: QuotaReservation,
        *,
        trusted: bool = True,
        beside: Iterable[tuple[str, Usage]] = (),
    ) -> bool:
        """Counts recorded quota. False if untrusted quota, not granted here, does not fit.

        It must fit `beside` what queues hold that is not counted here.
        """
        uid, state = reservation.uid, self._state
        self._forget_request(uid)
        old = state.reservations.get(uid)
        if old != reservation:
            had = [old.usage] if old and old.queue == reservation.queue else []
            more = beyond(reservation.usage, had)
            if more and not trusted:
                held = state.now.fork()
                for queue, usage in beside:
                    held.add(self.tree.queue(queue), usage)
                if not held.fits(self.tree.queue(reservation.queue), more):
                    self._unbacked.add(uid)
            if old and (old.queue, old.usage) != (reservation.queue, reservation.usage):
                self._note_freed(old.queue)
            self._take(reservation, matters=not (old and _is_merely_safer(reservation, old)))
        if trusted:
            self._unbacked.discard(uid)
        return uid not in self._unbacked

    def submit(self, request: QuotaRequest) -> None:
        if self._requests.get(request.uid) != request:
            self.release(request.uid)
            restrained = request.uid in self._loop_guard
            self._add_pending(replace(request, restrained=True) if restrained else request)

    def resume(self, uid: str, preemption: Preemption) -> None:
        """Takes note of a waiting job's recorded preemption, whichever leader began it."""
        request, pending = self._requests[uid], self._state.preemptions.get(uid)
        choice = request.shape.find(preemption.pod_set_assignments)
        if choice is None or preemption.global_queue != request.queue:
            return
        if not pending and uid not in self._grants and self._resumed.get(uid) != preemption:
            pending = self._begin_preemption(request, choice, preemption.victims)
            # Its victims may be gone already.
            self._note_freed(request.queue)
        self._resumed[uid] = preemption
        if pending and not pending.recorded and pending.victims == preemption.victims:
            pending.recorded = True
            self._affected |= dict.fromkeys(
                reservation.uid for reservation in self._state.awaited(pending)
            )

    def release(self, uid: str) -> None:
        self._forget_request(uid)
        self._unbacked.discard(uid)
        if reservation := self._state.reservations.get(uid):
            self._state.set_reservation(uid, None)
            self._planner.note_job(uid)
            self._note_freed(reservation.queue)
        self._unrestrain(self._loop_guard.lift_for(uid, reservation))

    @property
    def changed(self) -> bool:
        return bool(self._changed or self._affected)

    def admit(self, now: float) -> list[str]:
        """Grants quota and begins preemptions. Returns the UIDs to reconcile, in order."""
        if self._changed:
            if self._freed:
                self._check_preemptions(now)
            self._prepare_backfill(now)
            cycle = SchedulingCycle(
                self._state, self._waiting, self._planner, self._requests, self._front_of, now
            )
            while found := cycle.next_admission(self._take_changed(now), self._freed):
                request, plan = found
                if plan.victims:
                    self._begin_preemption(request, plan.choice, plan.victims)
                else:
                    self._remove_pending(request)
                    self._grant(request, plan.choice, now)
                self._affected[request.uid] = None
            self._freed.clear()
            self._reviewed.clear()
            due = min(self._backfill_at, now + _BACKFILL_INTERVAL)
            self._backfill_at = due if self._planner.is_active() else math.inf
        affected, self._affected = list(self._affected), {}
        return affected

    @property
    def review_at(self) -> float:
        return min(self._reviews.due_at, self._backfill_at)

    def review(self, now: float) -> None:
        """Gives some waiting jobs another try in the next `admit`. Call it from `review_at` on."""
        for queue in self._reviews.take_expired(now):
            self._note_usage_changed(queue)
        if now >= self._backfill_at:
            self._backfill_at = now + _BACKFILL_INTERVAL
            self._reviews.note_due(self._planner.waiting_queues())
        due = dict.fromkeys(self._reviews.take_due(now))
        self._changed |= due
        self._reviewed |= due

    def backfill_reservation(self, queue: str, now: float) -> BackfillReservation | None:
        """Which of the queue's jobs has one (`request`), and when it will fit (`at`)."""
        self._planner.advance(now)
        return self._planner.reservation(queue)

    def held_back_by(self, uid: str, now: float) -> BackfillReservation | None:
        """For a job that would fit now: the backfill reservation that it would delay."""
        request = self._requests.get(uid)
        if not request or uid in self._grants or uid in self._state.preemptions:
            return None
        return self._planner.holding_back(request, now)

    def jobs(self) -> tuple[dict[str, QuotaReservation], dict[str, QuotaRequest]]:
        """What holds quota, and every request, even one that has just been granted. It is quick."""
        return dict(self._state.reservations), dict(self._requests)

    def request(self, uid: str) -> QuotaRequest | None:
        return self._requests.get(uid)

    def grant(self, uid: str) -> Choice | None:
        return self._grants.get(uid)

    def unrecorded(self, uid: str) -> QuotaReservation | None:
        """The quota of a grant that no Workload records yet."""
        return self._state.reservations.get(uid) if uid in self._grants else None

    def requeue_unless_it_fits(self, uid: str) -> None:
        """Only for a grant that its job has not been told of."""
        if held := self.unrecorded(uid):
            others, queue = self._state.now.fork(), self.tree.queue(held.queue)
            others.remove(queue, held.usage)
            if not others.fits(queue, held.usage):
                request = self._requests[uid]
                self.release(uid)
                self.submit(request)

    def usage_trees(self) -> list[UsageTree]:
        """Those that an admission must fit. They are for reading and forking only."""
        return [self._state.later, *([self._state.now] if self._state.preemptions else [])]

    def is_needed_ahead_of(self, request: QuotaRequest, now: float) -> bool:
        """Whether a job ahead of this one waits for such quota, or a backfill reservation does."""
        queue, (usage,) = self.tree.queue(request.queue), request.shape.least
        place = self._state.recent.order
        ahead = (each for each in self._pending[queue.name].front if place(each) < place(request))
        wanted = {key for each in ahead for option in each.shape.least for key, _ in option}
        if not wanted.isdisjoint(dict(usage)):
            return True
        if not self._planner.is_active(queue.root):
            return False
        self._planner.advance(now)
        borrows = bool(self._state.later.borrows(queue, usage))
        return self._planner.delayed_by(request, usage, borrows=borrows) is not None

    def preemption_by(self, uid: str) -> PendingPreemption | None:
        return self._state.preemptions.get(uid)

    def preemption_against(self, uid: str) -> PendingPreemption | None:
        pending = self._state.by_victim.get(uid)
        return pending if pending and pending.recorded else None

    def lacks(self, queue: str, usage: Usage) -> Usage:
        node = self.tree.queue(queue)
        return self._state.later.lacks(node, usage) or self._state.now.lacks(node, usage)

    def used(self, queue: str) -> Usage:
        return total(reservation.usage for reservation in self._state.by_queue[queue])

    def holders(self, queue: str) -> int:
        return sum(not reservation.growth for reservation in self._state.by_queue[queue])

    def _front_of(self, queue: str) -> list[QuotaRequest]:
        node, front = self.tree.queue(queue), self._pending[queue].front
        stopped = node.settings.stop_policy is not StopPolicy.NONE or queue in self._paused
        if not front or node.problem or stopped:
            return []
        if node.backfills and queue not in self._reviewed and self._planner.is_crowded(node.root):
            return front[:1]
        if node.settings.queueing_strategy is not QueueingStrategy.STRICT_FIFO:
            return front
        first = front[0]
        preemptors = (pending.request for pending in self._state.preemptions.values())
        places = (self.recent.order(each) for each in preemptors if each.queue == queue)
        return [] if any(place < self.recent.order(first) for place in places) else [first]

    def _prepare_backfill(self, now: float) -> None:
        self._planner.advance(now)
        changed = self._take_changed(now)
        roots = dict.fromkeys(self.tree.queue(queue).root for queue in changed)
        others = (self._planner.queues_to_try(root) for root in roots if root.backfills)
        self._changed = dict.fromkeys(itertools.chain(changed, *others))

    def _take_changed(self, now: float) -> list[str]:
        changed, self._changed = list(self._changed), {}
        for name in changed:
            queue = self.tree.queue(name)
            self._reorder(queue, now)
            self._reviews.note_waiters(queue, bool(self._pending[name].front))
            if queue.root.backfills and self._planner.note_queue(
                queue, next(iter(self._front_of(name)), None)
            ):
                # What a reservation kept from other queues is free for them again.
                if queue.parent:
                    self._freed[queue.root] = None
                self._reviews.note_change(queue)
        return changed

    def _reorder(self, queue: Node, now: float) -> None:
        self.recent.sample(queue.name, now)
        if isinstance(pending := self._pending[queue.name], PendingByUsage):
            pending.reorder(self.recent.scores(queue.name), backfills=queue.backfills)
            kept = pending.kept_first
            self.recent.keep_first(queue.name, kept.uid if kept else None)
            if len(pending.local_queues) > 1:
                interval = queue.settings.usage_rules.usage_sampling_interval
                self._reviews.note_sample(queue.name, now + interval)

    def _check_preemptions(self, now: float) -> None:
        state = self._state
        for pending in state.preemptions_to_check():
            if state.is_due(pending):
                self._end_preemption(pending)
                self._grant(pending.request, pending.choice, now)
            elif pending.outstanding or state.awaited(pending) or state.is_sound(pending):
                continue
            else:
                self._end_preemption(pending)
                self._add_pending(pending.request)
            self._affected[pending.request.uid] = None

    def _grant(self, request: QuotaRequest, choice: Choice, now: float) -> None:
        self._grants[request.uid] = choice
        self._take(granted := request.granted(choice, now))
        self.recent.charge(granted, now)

    def _take(self, reservation: QuotaReservation, *, matters: bool = True) -> None:
        self._state.set_reservation(reservation.uid, reservation)
        self._planner.note_job(reservation.uid)
        self._reviews.note_protection(reservation.queue, reservation.protected_until)
        if matters:
            self._note_usage_changed(reservation.queue)

    def _begin_preemption(
        self, request: QuotaRequest, choice: Choice, victims: list[Victim]
    ) -> PendingPreemption:
        self._remove_pending(request)
        self._state.add_preemption(pending := PendingPreemption(request, choice, victims))
        self._planner.note_job(request.uid)
        self._note_usage_changed(request.queue)
        for reservation in self._state.awaited(pending):
            self._loop_guard.impose(reservation, request.uid)
            self._note_usage_changed(reservation.queue)
        return pending

    def _end_preemption(self, pending: PendingPreemption) -> None:
        for reservation in self._state.awaited(pending):
            self._note_usage_changed(reservation.queue)
        self._state.remove_preemption(pending)
        self._planner.note_job(pending.request.uid)
        self._note_freed(pending.request.queue)

    def _unrestrain(self, uids: list[str]) -> None:
        for uid in uids:
            request = self._requests.get(uid)
            if request and uid not in self._grants and uid not in self._state.preemptions:
                self._remove_pending(request)
                self._add_pending(replace(request, restrained=False))

    def _forget_request(self, uid: str) -> None:
        request, grant = self._requests.pop(uid, None), self._grants.pop(uid, None)
        self._resumed.pop(uid, None)
        if pending := self._state.preemptions.get(uid):
            self._end_preemption(pending)
        elif request and grant is None:
            self._remove_pending(request)

    def _add_pending(self, request: QuotaRequest) -> None:
        self._requests[request.uid] = request
        # Under backfill, a job outside the front may start because it is short.
        queue = self.tree.queue(request.queue)
        if request.local_queue and not isinstance(self._pending[queue.name], PendingByUsage):
            self._pending[queue.name] = PendingByUsage(self._pending[queue.name])
        if self._pending[queue.name].add(request) or queue.root.backfills:
            self._changed[queue.name] = None
        if queue.backfills:
            self._reviews.note_change(queue)

    def _remove_pending(self, request: QuotaRequest) -> None:
        if self._pending[request.queue].remove(request):
            self._changed[request.queue] = None

    def _note_freed(self, queue: str) -> None:
        self._freed[self.tree.queue(queue).root] = None
        self._note_usage_changed(queue)

    def _note_usage_changed(self, queue: str) -> None:
        self._changed[queue] = None
        self._reviews.note_change(self.tree.queue(queue))


def _is_merely_safer(new: QuotaReservation, old: QuotaReservation) -> bool:
    """Whether the change can help no pending job, as when a race is won."""
    same = (new.queue, new.usage, new.rank) == (old.queue, old.usage, old.rank)
    same &= new.local_queue == old.local_queue
    return same and new.protected_until >= old.protected_until
