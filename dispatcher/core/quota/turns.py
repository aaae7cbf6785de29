"""The order between queues, and an index of who waits for what, so that nobody is polled."""

import bisect
import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from dispatcher.core.quota.accounts import Accounts
from dispatcher.core.quota.asks import Ask, Rank
from dispatcher.core.quota.book import Book
from dispatcher.core.quota.tree import Node
from dispatcher.core.quota.usage import FlavorResource, Usage

Pool = tuple[Node, FlavorResource]
"""One resource of one flavor, in the tree of this root."""


class Turn(NamedTuple):
    """A job's place among the jobs of all queues in its tree. Lowest first."""

    borrows: bool
    shares: tuple[int, ...]
    """Under fair sharing: those of its cohorts from the top down, then its queue's with it."""
    negated_priority: int
    since: float
    rank: Rank


def own_turn(ask: Ask, queue: Node, book: Book) -> Turn:
    """Without its cohorts' shares, so that only its own queue's usage can change it."""
    least = ask.shape.least
    borrows = queue.parent is not None and all(book.borrows(queue, usage) for usage in least)
    shares = (min(book.share_with(queue, usage) for usage in least),) if queue.fair else ()
    priority = ask.rank.negated_priority if queue.sharing.compare_priorities else 0
    return Turn(borrows, shares, priority, ask.rank.since, ask.rank)


def in_tree(turn: Turn, cohort: Node | None, book: Book) -> Turn:
    if cohort is None or cohort.parent is None or not cohort.fair:
        return turn
    above = tuple(book.share(node) for node in cohort.path[-2::-1])
    return Turn(turn.borrows, above + turn.shares, *turn[2:])


class _Gate(NamedTuple):
    """Where a job is held up."""

    node: Node
    book: Book
    cohort: Node | None
    """Under fair sharing the job's own cohort, whose share its place depends on."""


class Waiting:
    """Jobs that could not be admitted, each filed under what has to come free first."""

    def __init__(self, accounts: Accounts) -> None:
        self._accounts = accounts
        self._gates: defaultdict[Pool, dict[_Gate, dict[int, list[Turn]]]] = defaultdict(dict)
        self._filed: defaultdict[str, dict[str, list[tuple[Pool, _Gate, int, Turn]]]]
        self._filed = defaultdict(dict)

    def file(self, ask: Ask, needs: Iterable[tuple[Usage, Usage]]) -> None:
        """`needs` has each option's usage, whole and less what it could take from its own queue."""
        queue = self._accounts.tree.queue(ask.queue)
        if queue.parent is None:
            return
        self.unfile(ask.queue, ask.uid)
        turn = own_turn(ask, queue, self._accounts.later)
        places = self._filed[ask.queue][ask.uid] = []
        for whole, net in needs:
            for key, node, book, amount in self._obstacles(queue, whole, net):
                pool, gate = (
                    (queue.root, key),
                    _Gate(node, book, queue.parent if queue.fair else None),
                )
                bisect.insort(self._gates[pool].setdefault(gate, {}).setdefault(amount, []), turn)
                places.append((pool, gate, amount, turn))

    def unfile(self, queue: str, uid: str) -> None:
        for pool, gate, amount, turn in self._filed[queue].pop(uid, ()):
            by_amount = self._gates[pool][gate]
            turns = by_amount[amount]
            del turns[bisect.bisect_left(turns, turn)]
            if not turns:
                del by_amount[amount]
            if not by_amount:
                del self._gates[pool][gate]

    def unfile_queue(self, queue: str) -> None:
        for uid in list(self._filed[queue]):
            self.unfile(queue, uid)

    def unblocked(self, pools: Iterable[Pool]) -> Iterator[Turn]:
        """In order. The caller unfiles each before it takes the next, and changes no usage."""
        later = self._accounts.later
        heads: list[tuple[Turn, int, Node | None, list[Turn]]] = []
        for pool in pools:
            for gate, by_amount in self._gates[pool].items():
                free = gate.book.available(gate.node, pool[1])
                for amount, turns in by_amount.items():
                    if amount <= free:
                        head = in_tree(turns[0], gate.cohort, later)
                        heads.append((head, len(heads), gate.cohort, turns))
        heapq.heapify(heads)
        while heads:
            head, serial, cohort, turns = heapq.heappop(heads)
            if turns and turns[0].rank == head.rank:
                yield head
            if turns:
                heapq.heappush(heads, (in_tree(turns[0], cohort, later), serial, cohort, turns))

    def _obstacles(
        self, queue: Node, whole: Usage, net: Usage
    ) -> list[tuple[FlavorResource, Node, Book, int]]:
        """None if the queue's own limit is in the way: its next change brings a new try."""
        for book in (self._accounts.later, self._accounts.now):
            if any(
                book.used(queue, k) + n > queue.ceiling[k] for k, n in net if k in queue.ceiling
            ):
                return []
            if lacks := book.lacks(queue, net):
                # The scarcest resource is the likeliest to be the last to come free.
                needed = dict(net)
                key, _ = max(lacks, key=lambda lack: lack[1] * 1000 // needed[lack[0]])
                amount = book.passed_up(queue, key, needed[key])
                node = next(n for n in queue.path[1:] if _decides(n, key, amount, book))
                return [(key, node, book, amount)]
        return [(key, queue.root, self._accounts.later, 0) for key, _ in whole]


def _decides(node: Node, key: FlavorResource, amount: int, book: Book) -> bool:
    """Whether the amount is stopped here, or may not reach the next cohort up in full."""
    if node.parent is None or node.kept.get(key):
        return True
    return key in node.ceiling and book.used(node, key) + amount > node.ceiling[key]
