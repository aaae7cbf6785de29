"""Trying out a set of victims on the book, and leaving it as it was."""

from collections.abc import Iterable

from dispatcher.core.quota.asks import Holding
from dispatcher.core.quota.candidates import Candidates
from dispatcher.core.quota.usage import FlavorResource, Usage


class Trial:
    """With a `height`, the job must also end up within the quota of the node at that height."""

    def __init__(self, candidates: Candidates, usage: Usage, height: int | None = None) -> None:
        self.candidates = candidates
        self.book = candidates.accounts.later
        self.queue = candidates.queue
        self.usage = usage
        self.height = height
        self.victims: list[Holding] = []
        self.contested = self.wanted = self._wanted()
        self._tree = candidates.accounts.tree

    def __enter__(self) -> "Trial":
        return self

    def __exit__(self, *_: object) -> None:
        for victim in self.victims:
            self.put_back(victim)

    def take_until_it_fits(self, holdings: Iterable[Holding]) -> bool:
        """Then spares, dearest first, whomever it can do without."""
        for holding in holdings:
            if self.would_help(holding):
                self.take_out(holding)
                self.victims.append(holding)
                self.wanted = self._wanted()
                if not self.wanted:
                    self._spare()
                    return True
        return False

    def would_help(self, holding: Holding) -> bool:
        keys = [key for key, _ in holding.usage if key in self.wanted]
        return bool(keys) and (holding.queue == self.queue.name or self._borrows(holding, keys))

    def could_be_reclaimed_for(self, victim: Holding) -> bool:
        """Whether the victim would be within its quota on its return, and take it all back."""
        self.put_back(victim)
        borrows = self._borrows(victim, [key for key, _ in victim.usage])
        self.take_out(victim)
        return not borrows

    def take_out(self, holding: Holding) -> None:
        self.book.remove(self._tree.queue(holding.queue), holding.usage)

    def put_back(self, holding: Holding) -> None:
        self.book.add(self._tree.queue(holding.queue), holding.usage)

    def _borrows(self, holding: Holding, keys: list[FlavorResource]) -> bool:
        for node in self._tree.queue(holding.queue).path:
            if node in self.queue.path:
                break
            if all(self.book.used(node, key) <= node.quota.get(key, 0) for key in keys):
                return False
        return True

    def _wanted(self) -> list[FlavorResource]:
        wanted = [key for key, _ in self.book.lacks(self.queue, self.usage)]
        if self.height is not None:
            wanted += self.book.borrows(self.queue, self.usage, self.height)
        return wanted

    def _spare(self) -> None:
        for victim in self.victims[-2::-1]:
            self.put_back(victim)
            if self._wanted():
                self.take_out(victim)
            else:
                self.victims.remove(victim)
