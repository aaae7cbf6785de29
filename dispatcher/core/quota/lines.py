"""One queue's waiting jobs, and the few of them that are worth trying."""

import bisect
from operator import attrgetter

from dispatcher.core.quota.asks import Ask, Shape

_RANK = attrgetter("rank")


class Lines:
    """Jobs of one shape stand in one line: when its head cannot be admitted, none of them can."""

    def __init__(self) -> None:
        self._lines: dict[tuple[Shape, bool], list[Ask]] = {}
        self._heads: list[Ask] = []
        self._front: list[Ask] | None = []

    @property
    def first(self) -> Ask | None:
        return self._heads[0] if self._heads else None

    def front(self) -> list[Ask]:
        """In order, each job that is not behind one that asks for no more than it does."""
        if self._front is None:
            self._front = []
            for head in self._heads:
                if not _is_outranked(head, self._front):
                    self._front.append(head)
        return self._front

    def add(self, ask: Ask) -> bool:
        """Whether that may have changed the front."""
        line = self._lines.setdefault((ask.shape, ask.restrained), [])
        position = bisect.bisect(line, ask.rank, key=_RANK)
        line.insert(position, ask)
        if position:
            return False
        if len(line) > 1:
            _remove(self._heads, line[1])
        bisect.insort(self._heads, ask, key=_RANK)
        if self._front is None or not _is_outranked(ask, self._front):
            self._front = None
        return self._front is None

    def remove(self, ask: Ask) -> bool:
        """Whether that may have changed the front."""
        line = self._lines[ask.shape, ask.restrained]
        if _remove(line, ask):
            return False
        _remove(self._heads, ask)
        if line:
            bisect.insort(self._heads, line[0], key=_RANK)
        else:
            del self._lines[ask.shape, ask.restrained]
        if self._front is None or any(each.rank == ask.rank for each in self._front):
            self._front = None
        return self._front is None


def _is_outranked(ask: Ask, front: list[Ask]) -> bool:
    # The last of the front is the smallest, so the likeliest.
    for other in reversed(front):
        smaller = other.shape.is_no_larger_than(ask.shape)
        if smaller and other.rank < ask.rank and other.restrained <= ask.restrained:
            return True
    return False


def _remove(asks: list[Ask], ask: Ask) -> int:
    position = bisect.bisect_left(asks, ask.rank, key=_RANK)
    del asks[position]
    return position
