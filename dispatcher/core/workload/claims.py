"""Records in which cluster a job has started with writable claims, so that it returns there."""

from dispatcher.api.workload import Lane, Phase, WrittenClaims
from dispatcher.core.workload.status_builder import StatusBuilder
from workers.protocol.messages import Report


def record_claims(builder: StatusBuilder, lane: Lane) -> None:
    """The record is written with the commit, so before any pod can write."""
    status, cluster = builder.status, builder.cluster(lane)
    claims = builder.workload.spec.writable_claims
    if status.written_claims and builder.workload.spec.stateless and not claims:
        # An edit has removed them. Still bound, it would hold up a drain for ever.
        status.written_claims = None
        builder.write_within(0)
    if cluster is None or not claims:
        return
    known = status.written_claims
    # A job that has moved keeps its earlier cluster on record until it runs in the new one.
    if known is None or (known.cluster_uid != cluster.uid and status.phase is Phase.RUNNING):
        status.written_claims = WrittenClaims(
            names=claims, cluster_name=lane.name, cluster_uid=cluster.uid, attempt=lane.attempt
        )
        builder.write_within(0)


def forget_unwritten_claims(builder: StatusBuilder, lane: Lane) -> None:
    """A first start in which no container ever ran ties the job to nothing."""
    status, received = builder.status, builder.received(lane)
    first = status.written_claims and status.written_claims.attempt == lane.attempt
    untouched = received is not None and _shows_that_none_ran(received.report)
    # A worker forgets what it has seen when Redis is flushed, so the record is asked too.
    has_run = status.phase is Phase.RUNNING or status.progress or lane.disrupted_pods
    if first and untouched and not has_run:
        status.written_claims = None


def note_late_start(builder: StatusBuilder) -> None:
    """A container can still start between the decision to give its copy up and its removal."""
    lane = builder.winner
    if lane and (received := builder.received(lane)) and received.report.ran_while_stopping:
        record_claims(builder, lane)


def _shows_that_none_ran(report: Report) -> bool:
    """A worker reads no pods while the copy is still stopped, as it is during a hand-over."""
    if report.containers_started is None:
        return report.copy_state is not None and not report.copy_state.started
    return not report.containers_started
