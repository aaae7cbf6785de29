"""Usage over the trees. Every question costs one walk from a queue up to its root."""

from collections import defaultdict
from collections.abc import Collection

from dispatcher.core.quota.tree import Node
from dispatcher.core.quota.usage import FlavorResource, Usage

SHARE_SCALE = 10**18
"""The share of one who has borrowed everything, at weight 1."""
_INFINITE_SHARE = SHARE_SCALE**3


class Book:
    """A cohort's usage is what its children use beyond the part that they keep to themselves."""

    def __init__(self) -> None:
        self._used: defaultdict[Node, dict[FlavorResource, int]] = defaultdict(dict)
        self._borrowers: defaultdict[tuple[Node, FlavorResource], dict[Node, None]]
        self._borrowers = defaultdict(dict)
        self._shares: dict[Node, int] = {}

    def add(self, queue: Node, usage: Usage, sign: int = 1) -> None:
        for key, amount in usage:
            change = sign * amount
            for node in queue.path:
                used = self._used[node]
                before = used.get(key, 0)
                after = used[key] = before + change
                if node.parent is None:
                    break
                quota = node.quota.get(key, 0)
                if after > quota:
                    self._borrowers[node.parent, key][node] = None
                    self._shares.pop(node, None)
                elif before > quota:
                    del self._borrowers[node.parent, key][node]
                    self._shares.pop(node, None)
                if kept := node.kept.get(key):
                    change = max(after, kept) - max(before, kept)

    def remove(self, queue: Node, usage: Usage) -> None:
        self.add(queue, usage, -1)

    def used(self, node: Node, key: FlavorResource) -> int:
        return self._used[node].get(key, 0)

    def available(self, node: Node, key: FlavorResource) -> int:
        used = self._used[node].get(key, 0)
        if node.parent is None:
            return max(node.quota.get(key, 0) - used, 0)
        free = max(node.kept.get(key, 0) - used, 0) + self.available(node.parent, key)
        ceiling = node.ceiling.get(key)
        return free if ceiling is None else max(min(free, ceiling - used), 0)

    def fits(self, queue: Node, usage: Usage) -> bool:
        return all(amount <= self.available(queue, key) for key, amount in usage)

    def lacks(self, queue: Node, usage: Usage) -> Usage:
        gaps = ((key, amount - self.available(queue, key)) for key, amount in usage)
        return tuple(gap for gap in gaps if gap[1] > 0)

    def borrows(self, queue: Node, usage: Usage, height: int = 0) -> list[FlavorResource]:
        """Where this would take the queue, or the cohort so far above it, beyond its quota."""
        top, over = queue.path[height], []
        for key, amount in usage:
            for node in queue.path[:height]:
                amount = self.passed_up(node, key, amount)
            if amount and self._used[top].get(key, 0) + amount > top.quota.get(key, 0):
                over.append(key)
        return over

    def passed_up(self, node: Node, key: FlavorResource, amount: int) -> int:
        """How much of a further amount its cohort would have to find."""
        return max(amount - max(node.kept.get(key, 0) - self._used[node].get(key, 0), 0), 0)

    def borrowers(self, cohort: Node, keys: Collection[FlavorResource]) -> Collection[Node]:
        """The children that use more than their quota of one of these."""
        found: dict[Node, None] = {}
        for key in keys:
            found |= self._borrowers[cohort, key]
        return found

    def share(self, node: Node) -> int:
        share = self._shares.get(node)
        if share is None:
            share = self._shares[node] = self.share_with(node, ())
        return share

    def share_with(self, node: Node, usage: Usage) -> int:
        """The largest part that it has borrowed of any one resource, over its weight."""
        if node.parent is None:
            return 0
        used = dict(self._used[node])
        for key, amount in usage:
            used[key] = used.get(key, 0) + amount
        borrowed: dict[str, int] = {}
        for key, amount in used.items():
            if (excess := amount - node.quota.get(key, 0)) > 0:
                borrowed[key[1]] = borrowed.get(key[1], 0) + excess
        if not borrowed:
            return 0
        if not node.weight:
            return _INFINITE_SHARE
        lendable = node.parent.lendable
        return max(
            amount * SHARE_SCALE * 1000 // (max(lendable[resource], 1) * node.weight)
            for resource, amount in borrowed.items()
        )
