"""Exponential backoff."""

import random


def doubling(first: float, most: float, failures: int) -> float:
    """The pause after this many failures in a row."""
    return min(first * 2.0 ** min(max(failures - 1, 0), 40), most)


class Backoff:
    """Pauses for a retry loop, jittered so that peers do not retry in step."""

    def __init__(self, first: float, most: float) -> None:
        self._first = first
        self._most = most
        self._failures = 0

    def next(self) -> float:
        self._failures += 1
        return doubling(self._first, self._most, self._failures) * random.uniform(0.75, 1.0)

    def reset(self) -> None:
        self._failures = 0
