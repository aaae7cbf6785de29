"""Who holds how much of each queue's quota, and who is next."""

import bisect
import heapq
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from dispatcher.api.queues import GlobalQueue, QueueingStrategy
from dispatcher.api.workload import Admission, Workload
from dispatcher.core.quota import Choices, FlavorResource, choose, fits, nominal_quota, usage_of

Rank = tuple[int, float, int, str]
"""Lowest first: by priority, then age. The last field is the Workload's UID."""


@dataclass(frozen=True)
class Ask:
    queue: str
    rank: Rank
    choices: Choices

    @classmethod
    def of(cls, workload: Workload, queue: str, choices: Choices) -> "Ask":
        spec = workload.spec
        since = workload.status.requeue_at or spec.submitted_at
        return cls(queue, (-spec.priority, since, spec.submit_order, workload.uid), choices)


@dataclass
class _Account:
    quota: dict[FlavorResource, int] = field(default_factory=dict)
    strict: bool = False
    used: Counter[FlavorResource] = field(default_factory=Counter)
    holders: int = 0
    lines: dict[Choices, list[Rank]] = field(default_factory=dict)
    """Jobs of one shape stand in one line: when its head does not fit, none of them does."""


@dataclass(frozen=True)
class _Holding:
    queue: str
    usage: Counter[FlavorResource]


class Ledger:
    """Built from the Workloads, plus the grants that are not on record yet.

    A grant counts as taken from the moment it is made, so a write whose outcome is unknown can
    never let the same quota out twice.
    """

    def __init__(self) -> None:
        self._accounts: defaultdict[str, _Account] = defaultdict(_Account)
        self._holdings: dict[str, _Holding] = {}
        self._asks: dict[str, Ask] = {}
        self._grants: dict[str, list[int]] = {}
        self._unbacked: set[str] = set()
        self._changed: set[str] = set()

    def set_queue(self, name: str, queue: GlobalQueue | None) -> None:
        account = self._accounts[name]
        account.quota = nominal_quota(queue) if queue else {}
        account.strict = bool(
            queue and queue.spec.queueing_strategy is QueueingStrategy.STRICT_FIFO
        )
        self._changed.add(name)

    def hold(self, uid: str, admission: Admission, *, trusted: bool) -> bool:
        """Counts recorded quota. False if this ledger never granted it, and has no room for it."""
        holding = _Holding(admission.global_queue, usage_of(admission.pod_set_assignments))
        if self._holdings.get(uid) != holding:
            self.release(uid)
            account = self._accounts[holding.queue]
            if not trusted and not fits(holding.usage.items(), account.quota, account.used):
                self._unbacked.add(uid)
            self._take(uid, holding)
        self._asks.pop(uid, None)
        self._grants.pop(uid, None)
        return uid not in self._unbacked

    def ask(self, uid: str, ask: Ask) -> None:
        if self._asks.get(uid) != ask:
            self.release(uid)
            self._asks[uid] = ask
            bisect.insort(self._accounts[ask.queue].lines.setdefault(ask.choices, []), ask.rank)
            self._changed.add(ask.queue)

    def release(self, uid: str) -> None:
        ask, grant = self._asks.pop(uid, None), self._grants.pop(uid, None)
        if ask and grant is None:
            self._leave_line(ask)
        if holding := self._holdings.pop(uid, None):
            account = self._accounts[holding.queue]
            account.used -= holding.usage
            account.holders -= 1
            self._changed.add(holding.queue)
        self._unbacked.discard(uid)

    @property
    def changed(self) -> bool:
        return bool(self._changed)

    def admit(self) -> list[str]:
        """Grants what has come to fit, and returns the lucky Workloads' UIDs in order."""
        granted = [
            uid for name in sorted(self._changed) for uid in self._admit(self._accounts[name])
        ]
        self._changed.clear()
        return granted

    def grant(self, uid: str) -> list[int] | None:
        """The option granted to each pod set."""
        return self._grants.get(uid)

    def used(self, queue: str) -> dict[FlavorResource, int]:
        return dict(self._accounts[queue].used)

    def holders(self, queue: str) -> int:
        return self._accounts[queue].holders

    def _admit(self, account: _Account) -> list[str]:
        heads = [line[0] for line in account.lines.values()]
        heapq.heapify(heads)
        granted = []
        while heads:
            uid = heapq.heappop(heads)[-1]
            ask = self._asks[uid]
            chosen = choose(ask.choices, account.quota, account.used)
            if chosen is None:
                if account.strict:
                    break
                continue
            self._leave_line(ask)
            self._grants[uid] = chosen
            options = (options[i] for options, i in zip(ask.choices, chosen, strict=True))
            self._take(uid, _Holding(ask.queue, usage_of(option.assignment for option in options)))
            granted.append(uid)
            if line := account.lines.get(ask.choices):
                heapq.heappush(heads, line[0])
        return granted

    def _take(self, uid: str, holding: _Holding) -> None:
        self._holdings[uid] = holding
        account = self._accounts[holding.queue]
        account.used += holding.usage
        account.holders += 1
        self._changed.add(holding.queue)

    def _leave_line(self, ask: Ask) -> None:
        lines = self._accounts[ask.queue].lines
        line = lines[ask.choices]
        del line[bisect.bisect_left(line, ask.rank)]
        if not line:
            del lines[ask.choices]
        self._changed.add(ask.queue)
