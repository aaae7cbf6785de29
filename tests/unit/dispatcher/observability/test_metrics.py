"""What is counted, and what a gauge makes of the caches."""

from itertools import pairwise
from types import SimpleNamespace

import pytest

from dispatcher.api.base import Cause
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.workload import Lane, Workload, WorkloadStatus
from dispatcher.bus.outbox import Outbox
from dispatcher.core.state.decision_input import ClusterView
from dispatcher.core.workload.orders import Directive
from dispatcher.observability import gauges
from dispatcher.observability.counters import History
from tests.support.scrapes import Scrape
from workers.bus.base import Epoch
from workers.protocol.messages import ObservedState, Report, Verb
from workers.protocol.steps import Step, StepType
from workers.runtime.exposition import Exposition


def scraped(families):
    return Scrape(Exposition("test", lambda: families).render().decode())


def after(*statuses):
    history = History()
    for old, new in pairwise(statuses):
        history.note("q", old, new)
    return scraped(history.collect(["q"], ["east"]))


def lane(state, serial, reason=None):
    return WorkloadStatus(clusters=[Lane(name="east", state=state, serial=serial, reason=reason)])


def test_a_stock_out_counts_once_for_each_request_however_it_is_explained():
    asked, refused = lane("Requested", 1), lane("OutOfStock", 1)
    explained, again = lane("OutOfStock", 1, "PoolAtMaximum"), lane("OutOfStock", 2)
    assert after(asked, refused, explained, again).sum("stockouts_total") == 2


@pytest.mark.parametrize(
    ("reason", "counted"),
    [
        ("Preempted", [("evictions", "Preempted")]),
        ("SomethingNew", [("evictions", "Other")]),
        ("ClusterLost", [("failovers", "ClusterLost")]),
        ("Cancelled", []),
    ],
)
def test_an_eviction_counts_once_under_a_known_reason(reason, counted):
    evicted = WorkloadStatus(last_eviction=Cause(reason=reason), evicted_at=5.0)
    samples = after(WorkloadStatus(cluster_name="east"), evicted, evicted).samples
    assert [
        (s.name, s.labels["reason"], s.value) for s in samples if s.value and "reason" in s.labels
    ] == [(f"roadstead_{name}_total", label, 1) for name, label in counted]


def test_a_result_counts_once():
    done = WorkloadStatus(phase="Succeeded", result={"succeeded": True, "finishedAt": 1.0})
    assert after(WorkloadStatus(), done, done).sum("jobs_finished_total", outcome="succeeded") == 1


def test_a_won_race_is_a_time_to_provision_and_a_lost_one_is_not():
    races = [
        Step(StepType.RACE, 1, "east", 0, 100, 160, "won"),
        Step(StepType.RACE, 2, "east", 0, 1, 2, "lost"),
    ]
    found = after(WorkloadStatus(), WorkloadStatus(steps=[race.line() for race in races]))
    buckets = [found.sum("provision_seconds_bucket", le=le) for le in ("30.0", "60.0", "+Inf")]
    assert (buckets, found.sum("provision_seconds_sum")) == ([0, 1, 1], 60)
    assert found.sum("races_total") == 2


def test_a_queue_that_is_made_again_starts_from_zero():
    history, wait = History(), Step(StepType.QUEUE, start=1, end=3, outcome="admitted")
    history.note("q", WorkloadStatus(), WorkloadStatus(steps=[wait.line()]))
    scrapes = [scraped(history.collect(queues, [])) for queues in (["q"], [], ["q"])]
    assert [each.sum("queue_wait_seconds_sum") for each in scrapes] == [2, None, 0]


def workload(queue, **status):
    job = {"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "u"}
    spec = {"jobRef": job, "queueName": queue, "submittedAt": 0.0}
    return Workload(metadata={"name": "train"}, spec=spec, status=status)


def test_jobs_of_a_missing_queue_have_no_name_and_a_wait_counts_from_rejoining():
    waits = [Step(StepType.QUEUE, start=0, end=1).line(), Step(StepType.QUEUE, start=70).line()]
    workloads = [
        workload("q", steps=waits),
        workload("q", phase="Running", cluster_name="east"),
        workload("typo"),
    ]
    found = scraped(gauges.job_gauges(workloads, lambda w: w.spec.queue_name, ["q"], ["east"], 100))
    assert found.values("jobs", phase="Pending") == [1, 1]
    assert found.values(queue="typo") == []
    assert found.sum("queue_longest_wait_seconds", queue="q") == 30
    assert found.sum("cluster_jobs") == 1


def test_a_sick_cluster_shows_one_reason():
    ready = {"type": "Ready", "status": "False", "reason": "Unreachable", "lastTransitionTime": 0.0}
    pools = [{"name": "gpu", "maxSize": 1, "obstacle": {"reason": "CloudQuotaExceeded"}}]
    cluster = WorkerCluster(
        metadata={"name": "east"},
        spec={"kubeconfigSecretRef": {"name": "s"}, "clusterUID": "u", "draining": True},
        status={"conditions": [ready], "unreachableSeconds": 40, "pools": pools},
    )
    found = scraped(gauges.cluster_gauges([cluster]))
    assert found.sum("cluster_health") == found.sum("cluster_health", reason="Unreachable") == 1
    assert found.sum("cluster_blocked_pools", reason="CloudQuotaExceeded") == 1
    assert (found.sum("cluster_unreachable_seconds"), found.sum("cluster_cordoned")) == (40, 1)


def test_an_order_waits_from_its_first_sending_until_a_report_of_its_own_revision():
    order = SimpleNamespace(verb=Verb.PROVISION, companions=[])
    outbox, answers = Outbox(SimpleNamespace(send=lambda *_, **__: None)), []
    outbox.on_answer = lambda *answer: answers.append(answer)
    outbox.connect(Epoch("i", 1, "n", "r"), 0)
    directive = Directive(ClusterView("east", "u"), Lane(name="east"), Verb.PROVISION, 2)
    for now in (10, 50):
        outbox.deliver(("team", "w"), "uid", [directive], lambda _: order, now)

    def report(revision):
        return Report(
            key="uid", attempt=1, revision=revision, sequence=1, finding=ObservedState.ACCEPTED
        )

    outbox.receive("east", report(1), 60)
    found = scraped(gauges.bus_gauges(["east"], outbox.unanswered(), None, 70))
    assert (found.sum("bus_order_lag_seconds"), found.sum("bus_up")) == (60, 0)
    outbox.receive("east", report(2), 80)
    assert (outbox.unanswered(), answers) == ({}, [("east", 70)])
