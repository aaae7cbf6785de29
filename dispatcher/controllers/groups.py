"""Keeps jobs out of the queue for their group's sake, or until others have succeeded.

All of this is derived from the jobs, the Workloads and the history, so it is written nowhere.
"""

import math
import threading
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

from cluster_adapters import names
from cluster_adapters.errors import ExplainedError
from cluster_adapters.kinds.serving.base import ServingKind
from cluster_adapters.kube.api import KubeApi
from cluster_adapters.kube.objects import Key, Obj, annotations_of, labels_of
from dispatcher.api.base import Cause
from dispatcher.api.workload import Phase, Workload, workload_name
from dispatcher.cache.caches import Caches
from dispatcher.cache.job_cache import CachedJob
from dispatcher.core.jobs import dependencies
from dispatcher.core.jobs.groups import Batch, Member, State, Turns, member_of, state_of_all

ReadStored = Callable[[str, str, str], list[Member]]
"""From a namespace, a name and a UID to that job, or that group's members, in the history."""

_ASK_AGAIN_SECONDS = 2.0
# A cache or the history may be behind.
_UNKNOWN_SECONDS = 120.0


@dataclass
class _Group:
    members: dict[Key, Member] = field(default_factory=dict)
    unfinished: set[Key] = field(default_factory=set)
    services: set[Key] = field(default_factory=set)


@dataclass
class _Awaited:
    waiters: set[Key] = field(default_factory=set)
    state: State | None = State.UNFINISHED
    asked_at: float | None = None
    """Since when it is up to the history."""
    deleted: dict[str, Member] = field(default_factory=dict)
    """Of a group without a UID, which the history cannot tell from its namesakes."""


def depends_on_others(job: Obj) -> bool:
    return names.GROUP_LABEL in labels_of(job) or names.AFTER_ANNOTATION in annotations_of(job)


class Groups:
    def __init__(
        self,
        manager: KubeApi,
        caches: Caches,
        enqueue: Callable[[Key], None],
        clock: Callable[[], float],
        read_stored: ReadStored,
        request_history: Callable[[], None],
    ) -> None:
        self._manager, self._caches, self._enqueue, self._clock = manager, caches, enqueue, clock
        self._read_stored, self._request_history = read_stored, request_history
        self._lock = threading.Lock()
        self._members: dict[Key, Member] = {}
        self._batches = defaultdict[tuple[str, str, str], Batch](Batch)
        # These three are by namespace and name, and then by UID.
        self._turns = defaultdict[Key, Turns](Turns)
        self._groups = defaultdict[Key, dict[str, _Group]](dict)
        self._awaited = defaultdict[Key, dict[str, _Awaited]](dict)
        self._in_line: dict[Key, Key] = {}
        self._awaits: dict[Key, list[dependencies.Dependency]] = {}

    def inherit(self) -> None:
        """Call before any job is noted, so that no turn is given out twice."""
        for workload in self._caches.workloads.under_way():
            if workload.status.admission and not workload.closed:
                self.within_limit(workload)

    def jobs_changed(self, jobs: dict[Key, CachedJob]) -> None:
        """Takes each as it is or as it was, and goes by the cache."""
        with self._lock:
            for key, job in jobs.items():
                if key in self._members or job.in_group:
                    self._refresh(key)
                self._look_again((key[0], job.name))
            for line in {self._in_line[key] for key in jobs if key in self._in_line}:
                self._fill(line)

    def obstacle(self, workload: Workload, job: Obj) -> Cause | None:
        """Why a valid job may not ask for quota. If there is no reason, it has its turn."""
        key = workload.key
        if not (depends_on_others(job) or key in self._awaits):
            return None
        self._abandon_if_overdue(key)
        with self._lock:
            member = self._refresh(key)
            if member and (cause := self._batch(key, member).obstacle()):
                self._leave(key)
                return cause
            self._await(key, [] if workload.status.attempt else dependencies.dependencies_of(job))
            awaited = self._awaits.get(key, ())
            states = {d.name: self._awaited[key[0], d.name][d.uid].state for d in awaited}
            if (cause := dependencies.obstacle(states)) or member is None:
                self._leave(key)
                return cause
            turns = self._turns[line := (key[0], member.group)]
            if len(turns.holders) > turns.limit:
                turns.leave(key)
            self._join(key)
            self._fill(line, caller=key)
            return turns.obstacle(key, member.group)

    def within_limit(self, workload: Workload) -> bool:
        """For one that holds quota. False if a deposed leader's late write made it one too many."""
        key, member = workload.key, self._members.get(workload.key)
        group = member.group if member else workload.metadata.labels.get(names.GROUP_LABEL)
        if not group:
            return True
        with self._lock:
            turns = self._turns[self._in_line.setdefault(key, (key[0], group))]
            if workload.status.phase is not Phase.RACING or len(turns.holders) < turns.limit:
                turns.take(key)
            return key in turns.holders

    def awaits_turn(self, key: Key) -> bool:
        """If so, it is reconciled when its turn comes."""
        with self._lock:
            return key in self._in_line and key not in self._turns[self._in_line[key]].holders

    def stand_aside(self, key: Key) -> None:
        """For one that holds no quota, and will not ask for any as things are."""
        if key in self._in_line or key in self._awaits:
            with self._lock:
                self._await(key, [])
                self._leave(key)

    def ask_history(self, _: Key) -> float:
        """About what has been deleted. It may wait for the database, so no reconcile calls it."""
        with self._lock:
            asked = [
                (place, uid, each, each.asked_at)
                for place, by_uid in self._awaited.items()
                for uid, each in by_uid.items()
                if each.asked_at is not None
            ]
        for place, uid, awaited, since in asked:
            try:
                stored = self._read_stored(*place, uid)
            except ExplainedError:
                break
            with self._lock:
                # Of two with one name the later counts, and the manager is ahead of the history.
                state = state_of_all([*stored, *self._present(place, uid)[1]])
                patient = state is None and self._clock() < since + _UNKNOWN_SECONDS
                if awaited.asked_at == since and not patient and state is not State.UNFINISHED:
                    self._conclude(awaited, state)
        return self._clock() + _ASK_AGAIN_SECONDS if asked else math.inf

    def _abandon_if_overdue(self, key: Key) -> None:
        """By an uncached list, since it may be the watch that stands still, and not the client."""
        with self._lock:
            member, found = self._members.get(key), self._caches.jobs.job_of(key)
            if not (member and found and self._batch(key, member).is_overdue(self._clock())):
                return
            batch = self._batch(key, member)
            batch.grew_at, seen = self._clock(), len(batch.members)
        selector = f"{names.GROUP_LABEL}={member.group}"
        jobs = self._manager.list(found[0].stored_as, key[0], selector)
        read = [m for job in jobs if (m := member_of(job, member.state)).batch == member.batch]
        with self._lock:
            batch.abandoned |= len(read) <= seen and any(each.incomplete for each in read)
            self._release(batch.members if batch.abandoned else ())

    def _refresh(self, key: Key) -> Member | None:
        old, new = self._members.get(key), self._read(key)
        new = new if new and new.group else None
        if new == old:
            return new
        if old:
            self._count(key, old, -1)
        if new:
            self._count(key, new, +1)
            batch = self._batch(key, new)
            batch.grew_at = batch.grew_at if old else self._clock()
            if new.incomplete or (old and old.incomplete):
                batch.incomplete = new.incomplete
            if not (old or batch.incomplete) and new.state is State.UNFINISHED:
                self._join(key)
        if (last := new or old) and (last.incomplete or (old and old.incomplete)):
            batch = self._batch(key, last)
            batch.abandoned |= last.incomplete and not (new and new.state is State.UNFINISHED)
            self._release(batch.members if batch.abandoned or not batch.incomplete else ())
        if old:
            self._tidy(key, old)
        if old and not new and (awaited := self._awaited.get((key[0], old.group), {}).get("")):
            ended = State.CANCELLED if old.state is State.UNFINISHED else old.state
            awaited.deleted[old.name] = replace(old, state=ended)
        for group in {each.group for each in (old, new) if each}:
            self._look_again((key[0], group))
        return new

    def _read(self, key: Key) -> Member | None:
        found = self._caches.jobs.job_of(key)
        return found and member_of(found[1], State.of(found[0].read(found[1]).outcome))

    def _is_service(self, key: Key) -> bool:
        found = self._caches.jobs.job_of(key)
        return found is not None and isinstance(found[0], ServingKind)

    def _batch(self, key: Key, member: Member) -> Batch:
        return self._batches[key[0], member.group, member.batch]

    def _count(self, key: Key, member: Member, sign: int) -> None:
        group = self._groups[key[0], member.group].setdefault(member.group_uid, _Group())
        unfinished = member.state is State.UNFINISHED
        if sign > 0:
            self._members[key] = group.members[key] = member
            self._batch(key, member).members.add(key)
            group.unfinished.update([key] if unfinished else [])
            group.services.update([key] if unfinished and self._is_service(key) else [])
        else:
            del self._members[key], group.members[key]
            self._batch(key, member).members.discard(key)
            group.unfinished.discard(key)
            group.services.discard(key)
        if unfinished and member.limit:
            self._turns[key[0], member.group].limits += Counter({member.limit: sign})

    def _tidy(self, key: Key, old: Member) -> None:
        place = key[0], old.group
        if not self._batch(key, old).members:
            del self._batches[*place, old.batch]
        if not self._groups[place][old.group_uid].members:
            del self._groups[place][old.group_uid]
        if not self._groups[place]:
            del self._groups[place]
        self._fill(place)

    def _join(self, key: Key) -> None:
        if member := self._members.get(key):
            if self._in_line.get(key) != (line := (key[0], member.group)):
                self._leave(key)
            self._in_line[key] = line
            self._turns[line].join(key, member.index)

    def _leave(self, key: Key) -> None:
        if line := self._in_line.pop(key, None):
            self._turns[line].leave(key)
            self._fill(line)

    def _fill(self, line: Key, caller: Key | None = None) -> None:
        for key in self._turns[line].fill():
            if key != caller:
                self._enqueue(key)
        if not self._turns[line]:
            del self._turns[line]

    def _release(self, keys: Iterable[Key]) -> None:
        """They join all at once, or the threads would decide whose turn comes first."""
        for key in sorted(keys):
            self._join(key)
            self._enqueue(key)

    def _await(self, key: Key, wanted: list[dependencies.Dependency]) -> None:
        for name, uid in set(self._awaits.pop(key, ())).difference(wanted):
            by_uid = self._awaited[key[0], name]
            by_uid[uid].waiters.discard(key)
            if not by_uid[uid].waiters:
                del by_uid[uid]
            if not by_uid:
                del self._awaited[key[0], name]
        for name, uid in wanted:
            if uid not in (by_uid := self._awaited[key[0], name]):
                by_uid[uid] = _Awaited()
                self._look_again((key[0], name))
            by_uid[uid].waiters.add(key)
            self._awaits[key] = wanted

    def _present(self, place: Key, uid: str) -> tuple[bool, list[Member]]:
        """Whether it is a group, and its jobs. Of a group that goes on, one is enough."""
        keys = (
            [(place[0], workload_name(place[1], uid))] if uid else self._caches.jobs.keys_of(*place)
        )
        for key in keys:
            if job := self._read(key):
                return False, [
                    Member(job.name, State.SERVING if self._is_service(key) else job.state)
                ]
        groups = self._groups.get(place, {})
        if (group := groups.get(uid) if uid else next(reversed(groups.values()), None)) is None:
            return False, []
        if group.unfinished:
            return True, [Member("", State.SERVING if group.services else State.UNFINISHED)]
        return True, list(group.members.values())

    def _look_again(self, place: Key) -> None:
        for uid, awaited in self._awaited.get(place, {}).items():
            settled = awaited.asked_at is not None or awaited.state is State.SUCCEEDED
            if settled and not self._goes_on(place, uid):
                continue
            is_group, jobs = self._present(place, uid)
            if not is_group:
                awaited.deleted.clear()
            state = state_of_all([*awaited.deleted.values(), *jobs])
            certain = state in (State.UNFINISHED, State.SERVING, State.SUCCEEDED)
            if certain or (state and not (is_group and uid)):
                self._conclude(awaited, state)
            elif uid and awaited.state is State.UNFINISHED:
                # Also for a failed member, whose rerun may have succeeded and been deleted.
                awaited.asked_at = self._clock()
                self._request_history()

    def _goes_on(self, place: Key, uid: str) -> bool:
        group = self._groups.get(place, {}).get(uid)
        return bool(group.unfinished if group else self._present(place, uid)[1])

    def _conclude(self, awaited: _Awaited, state: State | None) -> None:
        before, awaited.state, awaited.asked_at = awaited.state, state, None
        if state is not before:
            self._release(awaited.waiters)
