"""What one viewer may see of the manager. Pages are given nothing else, so none can show more."""

from collections import defaultdict, deque
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property

from cluster_adapters.kube.objects import Key
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import Cohort, GlobalQueue, LocalQueue, ResourceFlavor
from dispatcher.api.race_figures import CONTESTED, MAX_WINS, WON, RaceFigures
from dispatcher.core.history.cost.bill import Bill, Total
from dispatcher.core.scheduler.quota.tree import Tree
from dispatcher.server.dashboard.figures import Figures
from dispatcher.server.dashboard.rows import Row

# Found by the very records that went into them, so no viewer gets another's.
_recent_bills: deque[tuple[object, Bill]] = deque(maxlen=3)


@dataclass(frozen=True)
class ViewerSnapshot:
    now: float
    rows: Sequence[Row] = ()
    """The newest first."""
    clusters: Sequence[WorkerCluster] = ()
    queues: Mapping[str, GlobalQueue] = field(default_factory=dict)
    cohorts: Sequence[Cohort] = ()
    local_queues: Mapping[Key, LocalQueue] = field(default_factory=dict)
    flavors: Mapping[str, ResourceFlavor] = field(default_factory=dict)
    priorities: Mapping[str, int] = field(default_factory=dict)
    """By WorkloadPriorityClass."""
    limited: frozenset[str] = frozenset()
    """The kinds that the viewer may not list everywhere."""
    outlined: bool = False
    """The rows are outlines, while the Workloads are being read."""
    outage: str | None = None
    stored: Figures | None = None
    """From the history, for the period of the page that is being made."""
    gap: str | None = None
    """Why there are none."""

    @cached_property
    def tree(self) -> Tree:
        return Tree(self.queues.values(), self.cohorts)

    def figures(self, hours: int) -> Figures:
        """Without the history, they are those of the jobs that are still on the manager."""
        if self.stored:
            return self.stored
        bill, by_local_queue = self.bill(hours), defaultdict(list)
        for row in self.rows:
            if row.uid in bill.by_job:
                by_local_queue[f"{row.namespace}/{row.queue}"].append(bill.by_job[row.uid])
        return Figures(
            races=self._race_figures(self.now - hours * 3600),
            idle_by_cluster=bill.by_cluster,
            idle_by_queue=bill.by_queue,
            idle_by_local_queue={key: Total.of(each) for key, each in by_local_queue.items()},
        )

    def _race_figures(self, since: float) -> dict[str, RaceFigures]:
        found = defaultdict[str, RaceFigures](RaceFigures)
        ended = (
            (race.end, race.start, race.cluster, race.outcome)
            for row in self.rows
            for race in row.race_rows
            if race.end is not None and race.end >= since and race.outcome in CONTESTED
        )
        for end, start, cluster, outcome in sorted(ended, reverse=True):
            figures = found[cluster]
            figures.outcomes[outcome] = figures.outcomes.get(outcome, 0) + 1
            if outcome == WON and len(figures.wins) < MAX_WINS:
                figures.wins.append(end - start)
        return found

    def bill(self, hours: float) -> Bill:
        """To the minute, so that pages that ask every second share one."""
        records = [(row.uid, row.idle_nodes) for row in self.rows if row.idle_nodes]
        asked = max(self.now - hours * 3600, 0) // 60 * 60, records
        for earlier, bill in list(_recent_bills):
            if earlier == asked:
                return bill
        bill = Bill(records, since=asked[0])
        _recent_bills.appendleft((asked, bill))
        return bill
