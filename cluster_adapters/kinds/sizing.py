"""Jobs that can run with another number of pods than they were created with."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Size:
    parallelism: int
    completions: int | None = None

    def pods(self, done: int = 0) -> int:
        """How many run at once when `done` of them need not run again."""
        if self.completions is None:
            return self.parallelism
        return max(min(self.parallelism, self.completions - done), 0)


@dataclass(frozen=True)
class Sizing:
    """What a job with one pod set allows."""

    size: Size
    elastic: bool = False
    min_pods: int | None = None
    """It may start with this few."""
    completions_follow: bool = False
    """With fewer pods it also has fewer completions."""
