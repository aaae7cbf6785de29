"""Clock skew. A job's lease is written by the dispatcher's clock and ends by its cluster's."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from cluster_adapters.duration import format_duration
from dispatcher.admin.doctor.findings import Finding, Topic

NOTICEABLE = 5.0
HARMFUL = 30.0
CLOCKS = Topic("clocks")


@dataclass(frozen=True)
class Reading:
    ahead: float
    """Of this machine's clock."""
    doubt: float = 0.0

    @classmethod
    def of(cls, whole_second: float, asked_at: float, answered_at: float) -> "Reading":
        earliest, latest = whole_second - answered_at, whole_second + 1 - asked_at
        return cls((earliest + latest) / 2, (latest - earliest) / 2)


def judge_clocks(
    manager: Reading | None,
    leader_ahead: float | None,
    clusters: Mapping[str, Reading | None],
    lease_margins: Mapping[str, float],
) -> list[Finding]:
    """`lease_margins` has, by cluster, the least margin of the Lease queues that race there."""
    if manager is None:
        return [CLOCKS.skipped("The manager does not tell its time", "It needs Kubernetes 1.28.")]
    findings = [*_skew("this machine", Reading(0), "the manager", manager, harmful=None)]
    compared, reference = ["this machine", "the manager"], ("the manager", manager)
    if leader_ahead is not None:
        leader = Reading(manager.ahead + leader_ahead, manager.doubt + 1)
        findings += _skew("dispatcher", leader, *reference, harmful=HARMFUL)
        compared.append("the dispatcher")
        reference = "the dispatcher", leader
    for name, reading in clusters.items():
        if reading:
            harmful = min(lease_margins.get(name, HARMFUL), HARMFUL)
            findings += _skew(name, reading, *reference, harmful=harmful)
            compared.append(name)
    findings = findings or [CLOCKS.ok(f"These agree: {', '.join(compared)}")]
    if unread := [name for name, reading in clusters.items() if not reading]:
        remedy = "Run this where the clusters can be reached."
        findings.append(CLOCKS.skipped(f"These were not read: {', '.join(unread)}", remedy))
    return findings


def _skew(
    name: str, clock: Reading, other_name: str, other: Reading, *, harmful: float | None
) -> Iterator[Finding]:
    gap = clock.ahead - other.ahead
    proved = abs(gap) - clock.doubt - other.doubt
    side = "ahead of" if gap > 0 else "behind"
    message = f"Its clock is {format_duration(round(abs(gap)))} {side} that of {other_name}"
    topic, remedy = Topic("clocks", name), "Synchronise both with NTP."
    if harmful is not None and proved > harmful:
        yield topic.fault(f"{message}, and leases allow for {format_duration(harmful)}", remedy)
    elif proved > NOTICEABLE:
        yield topic.warning(f"{message}, so the times shown are off", remedy)
