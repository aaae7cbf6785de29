"""A Workload's trace, from its record alone."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from cluster_adapters.kube.objects import Obj, format_micro_time
from cluster_adapters.names import LAST_STEPS_ANNOTATION
from dispatcher.api.workload import Workload, WorkloadStatus
from dispatcher.core.history.timeline import ending, race_outcome, steps_of
from workers.protocol.spans import DISPATCHER, Span, span_of
from workers.protocol.steps import WORKER_PARENTS, Step, StepType, span_id, trace_id


def recorded_steps(workload: Workload) -> list[Step]:
    last = (workload.metadata.annotations or {}).get(LAST_STEPS_ANNOTATION, "")
    lines = [*(workload.status.steps or ()), *last.split("\n")]
    steps = list({step.identity: step for step in steps_of(lines)}.values())
    return steps or [Step(StepType.QUEUE, start=workload.spec.submitted_at)]


def new_lines(old: WorkloadStatus, new: WorkloadStatus) -> list[str]:
    before = set(old.steps or ())
    return [line for line in new.steps or () if line not in before]


def newly_ended(old: WorkloadStatus, new: WorkloadStatus) -> list[Step]:
    return [step for step in steps_of(new_lines(old, new)) if step.end is not None]


def queued_at(workload: Workload) -> float:
    return last_queued_at(workload.status.steps, workload.spec.submitted_at)


def last_queued_at(steps: list[str] | None, submitted_at: float) -> float:
    """When it last joined its queue. Only one line is parsed, as many jobs may wait."""
    lines = [line for line in steps or () if line.startswith(StepType.QUEUE)]
    return next((step.start for step in steps_of(lines[-1:])), submitted_at)


def spans_ended_by(workload: Workload, new: WorkloadStatus) -> Iterator[Span]:
    """The dispatcher's spans that end when the new status is recorded."""
    yield from _dispatcher_spans(workload, newly_ended(workload.status, new))
    if new.result and not workload.status.result:
        yield root_span(workload, new)


def last_spans(workloads: Iterable[Workload], seconds: float) -> Iterator[Span]:
    """The dispatcher's spans that ended at most this long before the latest recorded step."""
    records = [(w, recorded_steps(w)) for w in workloads if w.status.steps]
    ends = (step.end or step.start for _, steps in records for step in steps)
    since = max(ends, default=0) - seconds
    for workload, steps in records:
        yield from _dispatcher_spans(workload, (s for s in steps if s.end and s.end > since))
        if workload.status.result and workload.status.result.finished_at > since:
            yield root_span(workload, workload.status)


def _dispatcher_spans(workload: Workload, steps: Iterable[Step]) -> Iterator[Span]:
    """Workers export their own."""
    return (span_of(workload.uid, step) for step in steps if step.act not in WORKER_PARENTS)


def root_span(workload: Workload, status: WorkloadStatus) -> Span:
    job = workload.spec.job_ref
    attributes: dict[str, str | int] = {
        "k8s.namespace.name": workload.metadata.namespace,
        "roadstead.workload": workload.name,
        "roadstead.job": job.name,
        "roadstead.kind": job.kind,
        "roadstead.queue": workload.spec.queue_name,
        "roadstead.cluster": status.cluster_name or "",
    }
    if status.result:
        attributes["roadstead.outcome"], attributes["roadstead.reason"] = ending(status)
    return Span(
        trace_id=trace_id(workload.uid),
        span_id=span_id(workload.uid, None),
        parent_id=None,
        name="job",
        service=DISPATCHER,
        start=workload.spec.submitted_at,
        end=status.result.finished_at if status.result else None,
        attributes={key: value for key, value in attributes.items() if value},
    )


def waterfall(workload: Workload) -> list[tuple[int, Span]]:
    """Every span with its depth: parents before their children, and siblings by time."""
    root = root_span(workload, workload.status)
    spans = [span_of(workload.uid, _so_far(step, workload)) for step in recorded_steps(workload)]
    present = {span.span_id for span in spans}
    children: dict[str | None, list[Span]] = defaultdict(list)
    for span in sorted(spans, key=lambda span: span.start):
        # A long record has lost its oldest steps.
        adopted = span if span.parent_id in present else replace(span, parent_id=root.span_id)
        children[adopted.parent_id].append(adopted)

    def descend(span: Span, depth: int) -> Iterator[tuple[int, Span]]:
        yield depth, span
        for child in children[span.span_id]:
            yield from descend(child, depth + 1)

    return list(descend(root, 0))


def _so_far(step: Step, workload: Workload) -> Step:
    lane = workload.status.lane(step.cluster)
    if step.act is StepType.CHOICE and step.end is None and lane and lane.choice:
        return replace(step, outcome="not asked", reason=lane.choice.reason)
    if step.act is not StepType.RACE or step.end is not None or lane is None:
        return step
    return replace(step, outcome=race_outcome(lane) or "", reason=lane.reason or "")


def trace_json(workload: Workload) -> Obj:
    """Parents come before their children. A span that is under way has no end."""
    return {
        "traceId": trace_id(workload.uid),
        "namespace": workload.metadata.namespace,
        "name": workload.spec.job_ref.name,
        "workload": workload.name,
        "spans": [
            {
                "name": span.name,
                "traceId": span.trace_id,
                "spanId": span.span_id,
                "parentSpanId": span.parent_id,
                "service": span.service,
                "startTime": format_micro_time(span.start),
                "endTime": None if span.end is None else format_micro_time(span.end),
                "attributes": span.attributes,
            }
            for _, span in waterfall(workload)
        ],
    }
