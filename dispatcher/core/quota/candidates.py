"""Whom a job's queue allows it to preempt."""

import math
from collections.abc import Collection, Iterator

from dispatcher.core.quota.accounts import Accounts
from dispatcher.core.quota.asks import Ask, Holding, Stage
from dispatcher.core.quota.tree import Node
from dispatcher.core.quota.usage import FlavorResource

NOBODY = -math.inf


class Candidates:
    """A limit is the highest priority that may be preempted."""

    def __init__(self, accounts: Accounts, ask: Ask, now: float) -> None:
        self.accounts = accounts
        self.queue = accounts.tree.queue(ask.queue)
        self._ask = ask
        self._now = now
        policy, lower = self.queue.settings.preemption, ask.rank.priority - 1
        self.reclaim_limit = self.borrow_limit = NOBODY
        if self.queue.parent and policy.reclaim_within_cohort != "Never":
            anyone = policy.reclaim_within_cohort == "Any" and not ask.restrained
            self.reclaim_limit = math.inf if anyone else lower
            borrowing = policy.borrow_within_cohort
            if borrowing.policy != "Never" and not self.queue.fair:
                threshold = borrowing.max_priority_threshold
                self.borrow_limit = lower if threshold is None else min(lower, threshold)

    def own(self) -> Iterator[Holding]:
        policy, rank = self.queue.settings.preemption.within_cluster_queue, self._ask.rank
        if policy == "LowerOrNewerEqualPriority" and not self._ask.restrained:
            equals = self.of(self.queue, rank.priority)
            return (holding for holding in equals if holding.rank[:3] > rank[:3])
        return self.of(self.queue, NOBODY if policy == "Never" else rank.priority - 1)

    def of(self, queue: Node, limit: float) -> Iterator[Holding]:
        """Cheapest first."""
        for holding in self.accounts.by_queue[queue.name]:
            if holding.rank.priority > limit:
                if holding.stage is not Stage.LEAVING:
                    return
            elif holding.protected_until <= self._now and holding.uid not in self.accounts.doomed:
                yield holding

    def borrowing_queues(
        self, cohort: Node, but: Node | None, keys: Collection[FlavorResource], limit: float
    ) -> Iterator[Node]:
        """Those below the cohort that borrow all the way up to it, and may have a candidate."""
        by_queue = self.accounts.by_queue
        for node in self.accounts.later.borrowers(cohort, keys):
            if node is but:
                continue
            if not node.is_queue:
                yield from self.borrowing_queues(node, None, keys, limit)
            elif (held := by_queue[node.name]) and held[0].cost[:2] <= (True, limit):
                yield node

    def sides(self, rival: Node) -> tuple[int, Node]:
        """Just below the cohort that joins them: the height of our side, and the rival's side."""
        ours = self.queue.path
        theirs = next(node for node in rival.path if node.parent in ours)
        assert theirs.parent is not None
        return ours.index(theirs.parent) - 1, theirs
