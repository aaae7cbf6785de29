"""A staged fault reaches its canaries, and nothing else, until it expires."""

import math

import pytest

from dispatcher.api.cluster import StagedFault
from dispatcher.api.workload import Workload
from dispatcher.core.clusters.fault_injection import as_staged, next_check_at
from dispatcher.core.state.decision_input import ClusterView, DecisionInput, ReceivedReport
from dispatcher.core.workload.orders import directives
from workers.protocol.messages import ObservedState, Report

CLUSTERS = ("east", "west")


def workload(namespace="team", job="canary"):
    ref = {"apiVersion": "batch/v1", "kind": "Job", "name": job, "uid": "1"}
    return Workload.model_validate(
        {
            "metadata": {"namespace": namespace, "name": f"{job}-1"},
            "spec": {"jobRef": ref, "submittedAt": 0.0},
            "status": {"clusters": [{"name": name, "order": "Provision"} for name in CLUSTERS]},
        }
    )


def inputs(kind, now=130.0):
    fault = StagedFault(kind=kind, namespace="team", jobs=["canary"], began_at=100, expires_at=200)
    report = Report(key="1", attempt=1, revision=1, sequence=1, finding=ObservedState.PROVISIONED)
    views = {"east": ClusterView("east", "e", drill=fault), "west": ClusterView("west", "w")}
    return DecisionInput(now, views, {name: ReceivedReport(report, 0) for name in CLUSTERS})


def test_a_lost_cluster_is_down_unheard_and_gets_no_orders():
    staged = as_staged(workload(), inputs("cluster-loss"))

    assert (staged.clusters["east"].ready, staged.clusters["east"].down_for) == (False, 30)
    assert list(staged.received) == ["west"]
    assert [one.cluster.name for one in directives(workload(), staged, workload().status)] == [
        "west"
    ]
    assert next_check_at(workload(), staged) < math.inf


def test_a_sold_out_cluster_never_reports_capacity():
    staged = as_staged(workload(), inputs("stockout"))

    assert [received.report.finding for received in staged.received.values()] == [
        ObservedState.OUT_OF_STOCK,
        ObservedState.PROVISIONED,
    ]


@pytest.mark.parametrize("kind", ["cluster-loss", "stockout"])
@pytest.mark.parametrize(
    ("other", "now"),
    [(workload(job="real"), 130), (workload(namespace="other"), 130), (workload(), 200)],
    ids=["another job", "its name in another namespace", "after the expiry"],
)
def test_nothing_else_is_affected(kind, other, now):
    assert as_staged(other, inputs(kind, now)) == inputs(kind, now)
    assert next_check_at(other, inputs(kind, now)) == math.inf
