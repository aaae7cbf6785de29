"""A copy is created without a look first, and the outcome is the same as with one."""

import pytest

from cluster_adapters.kube.errors import ForbiddenError
from cluster_adapters.kube.resources import JOBS
from tests.support.unit.counted import Counted
from tests.support.unit.rig import NAMESPACE, failing
from workers.protocol.assignment import Assignment
from workers.protocol.messages import ObservedState, Verb
from workers.reconcile.reconciler import reconcile_order

QUOTA_FULL = ForbiddenError(403, "exceeded quota: count/jobs.batch")


@pytest.mark.parametrize("quota_full", [False, True])
def test_a_copy_whose_report_was_lost_is_found_again(quota_full):
    rig, sent = Counted(old_worker=True).submit(), []
    send, east = rig.send, rig.clusters["east"]

    def note(epoch, cluster, order, *, repeat):
        sent.append(Assignment(order, rig.reports[cluster, order.key], 99, ""))
        send(epoch, cluster, order, repeat=repeat)

    rig.send = note
    rig.answer()
    again = next(each for each in sent if each.instruction.verb is Verb.PREPARE)
    assert again.previous.finding is ObservedState.PROVISIONED
    east.patch(JOBS, NAMESPACE, "train", {"spec": {"suspend": True}})
    if quota_full:
        failing(east, "create", "Job", QUOTA_FULL)

    report = reconcile_order(again, east)

    assert report.finding is ObservedState.PREPARED
    assert report.copy_state.uid == east.get(JOBS, NAMESPACE, "train")["metadata"]["uid"]
