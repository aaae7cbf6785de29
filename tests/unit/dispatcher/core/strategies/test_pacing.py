"""An autoscaler is sent no more than it answers, under the real controllers."""

from unittest.mock import patch

import pytest

from cluster_adapters.kinds.batch_job.kind import BatchJob
from cluster_adapters.kube.resources import JOBS, PROVISIONING_REQUESTS
from dispatcher.api.queues import GlobalQueue, LocalQueue
from dispatcher.api.workload import Workload
from dispatcher.cache.job_cache import workload_key
from dispatcher.controllers import workloads
from dispatcher.core.state.turns import MOST_UNANSWERED, WINDOW
from dispatcher.core.strategies import pacing
from dispatcher.core.workload.lifecycle import decide
from dispatcher.leader.wiring import Enqueuers
from dispatcher.local import samples
from tests.support.integration.team import BY_HAND, PROVISIONED
from tests.support.unit.races import (
    AMPLE,
    answer_one,
    asked,
    narrow,
    submit_together,
    unanswered,
)
from tests.support.unit.rig import NAMESPACE, Rig
from workers.protocol.messages import Health

ACCEPTED = PROVISIONED[:1]


@pytest.fixture
def two_at_a_time():
    with narrow(2):
        yield


def test_a_burst_is_held_at_the_window():
    rig = submit_together(Rig(spec=AMPLE), WINDOW + 2)
    assert unanswered(rig) == [f"job-{number:02}" for number in range(WINDOW)]
    assert MOST_UNANSWERED * 0.4 < 30, "at 2.5 answers a second, none is taken for ignored"


@pytest.mark.parametrize("strategy", [None, "AllAtOnce", "Incremental"])
def test_of_two_jobs_that_are_decided_at_once_one_takes_the_last_place(two_at_a_time, strategy):
    rig = Rig(spec=AMPLE, strategy=strategy).submit("first")
    jobs = (BatchJob().claim(samples.gpu_job(n, NAMESPACE, "gpu")) for n in ("slower", "quicker"))
    slower, quicker = (workload_key(rig.manager.create(JOBS, job)) for job in jobs)

    def overtaken(workload, inputs):
        if workload.key == slower:
            rig.controllers.workloads.reconcile(quicker)
        return decide(workload, inputs)

    with patch.object(workloads, "decide", overtaken):
        rig.controllers.workloads.reconcile(slower)
    assert unanswered(rig.wait(0)) == ["first", "quicker"]
    assert unanswered(answer_one(rig, "first", ACCEPTED)) == ["quicker", "slower"]


@pytest.mark.parametrize("strategy", [None, "AllAtOnce", "Incremental"])
def test_each_answer_lets_the_next_job_in_the_queue_ask_whoever_leads(two_at_a_time, strategy):
    rig = submit_together(Rig(spec=AMPLE, strategy=strategy), 5).wait(11).wait(5)
    assert unanswered(rig) == ["job-00", "job-01"]
    why = rig.why("job-02")
    assert (why.obstacle, why.clusters[0].code) == ("AutoscalerBacklog",) * 2
    assert "queue's order" in why.remedy

    rig.edit(Workload.resource, rig.workload("job-04").name, spec={"priority": 1})
    assert unanswered(answer_one(rig, "job-01", ACCEPTED)) == ["job-00", "job-04"]
    assert unanswered(rig.wait(5).new_leader().wait(1)) == ["job-00", "job-04"]
    assert unanswered(rig.remove(JOBS, "job-00")) == ["job-02", "job-04"]


def test_the_job_whose_turn_has_come_is_woken(two_at_a_time):
    rig, woken = submit_together(Rig(spec=AMPLE), 4).wait(11).wait(5), []
    rig.new_leader(Enqueuers(*[lambda key: None] * 3, urgent_workload=woken.append)).wait(0)
    woken.clear()
    answer_one(rig, "job-00", ACCEPTED)
    assert rig.workload("job-02").key in woken
    assert rig.workload("job-03").key not in woken


@pytest.mark.parametrize("strategy", [None, "AllAtOnce"])
def test_waiting_for_an_autoscaler_that_keeps_up_costs_no_write(strategy):
    def writes(window):
        rig, written = Rig(("east", "west"), spec=AMPLE, strategy=strategy), []
        rig.submit("first").run(name="first").finish(name="first").wait(30)
        rig.manager.watch(Workload.resource, lambda old, new: written.append(new))
        with narrow(window):
            submit_together(rig, 6)
            for number in range(6):
                answer_one(rig.wait(0.5), f"job-{number:02}", PROVISIONED)
        assert rig.workload("job-05").status.cluster_name == "east"
        return len(written)

    assert writes(window=2) == writes(window=10)


def test_the_default_spreads_a_burst_over_slow_autoscalers_and_asks_once_for_each_job():
    rig = Rig(("east", "west"), spec=AMPLE, strategy=None, adaptive={"waitCost": 1})
    for name, cluster in (("a", "east"), ("b", "west")):
        only = {"annotations": {"roadstead.io/clusters": cluster}}
        rig.submit(name, metadata=only).wait(20 if name == "a" else 25).run(cluster, name)
    with narrow(2):
        submit_together(rig, 4)
        assert (len(unanswered(rig)), unanswered(rig, "west")) == (2, [])
        rig.wait(25)
    assert (unanswered(rig), unanswered(rig, "west")) == (
        ["job-00", "job-01"],
        ["job-02", "job-03"],
    )


def test_a_class_that_nobody_answers_holds_up_no_other_and_not_itself_for_ever(two_at_a_time):
    rig = submit_together(Rig(spec=AMPLE, provisioning={"className": BY_HAND}), 3)
    _, queue, local_queue = samples.gpu_queue("usual", NAMESPACE, gpus=16)
    rig.add(GlobalQueue.resource, queue).add(LocalQueue.resource, local_queue)
    rig.create(samples.gpu_job("usual", NAMESPACE, "usual"))
    assert unanswered(rig) == ["job-00", "job-01", "usual"]

    assert "job-02" in unanswered(rig.wait(61))
    assert rig.wait(2).why("job-00").obstacle == "NoAutoscaler"


def test_a_full_autoscaler_holds_up_no_other_cluster(two_at_a_time):
    rig = submit_together(Rig(("east", "west"), spec=AMPLE), 6)
    for _ in range(3):
        rig.answer(ACCEPTED, "west")
    assert len(rig.clusters["west"].list(PROVISIONING_REQUESTS)) == 6
    assert len(unanswered(rig)) <= 4


def test_a_burst_fans_out_only_for_its_first_jobs_while_nothing_is_known():
    rig = submit_together(Rig(("east", "west", "north"), spec=AMPLE, strategy=None), 10)
    assert [len(asked(rig, f"job-{number:02}")) for number in range(10)] == [3] * 4 + [1] * 6
    assert [len(unanswered(rig, name)) for name in rig.clusters] == [6] * 3


def test_a_cluster_that_goes_away_with_many_accepted_requests_holds_up_none_of_their_jobs():
    rig = submit_together(Rig(("east", "west"), spec=AMPLE), 4).answer(ACCEPTED)
    with narrow(1):
        rig.probe(Health.UNREACHABLE).wait(5).wait(5)
        lanes = [rig.workload(f"job-{n:02}").status.lane("east") for n in range(4)]
        assert {lane.state for lane in lanes} == {"Unreachable"}
        answer_one(rig, "job-03", PROVISIONED, "west")
    assert rig.workload("job-03").status.cluster_name == "west"


def test_a_job_that_waits_in_line_unrecorded_gives_its_quota_to_a_preemptor_at_once():
    with narrow(1), patch.object(pacing._Line, "is_slow", return_value=False):
        quota = samples.gpu_queue("gpu", NAMESPACE, gpus=32)[1]["spec"]["resourceGroups"]
        spec = {"resourceGroups": quota, "preemption": {"withinClusterQueue": "LowerPriority"}}
        rig = Rig(spec=spec).submit("first").wait(1).submit("second").submit("urgent")
        assert rig.workload("second").status.reason == ""
        rig.edit(Workload.resource, rig.workload("urgent").name, spec={"priority": 1}).wait(1)
        assert rig.workload("urgent").status.admission
        assert rig.workload("second").status.preempted_by
