"""What one plain job asks of the API servers, and the shortcuts that keep it so little."""

from functools import partial
from unittest.mock import patch

import pytest

from cluster_adapters.capacity.resource_quotas import RESOURCE_QUOTAS
from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.resources import JOBS, PODS, PROVISIONING_REQUESTS
from dispatcher.api.workload import Phase
from dispatcher.core.history.timeline import steps_of
from dispatcher.core.state.turns import MOST_UNANSWERED, Turn
from dispatcher.core.strategies.pacing import RequestLines
from dispatcher.local import samples
from tests.support.unit.counted import Counted, provision
from tests.support.unit.rig import NAMESPACE, failing
from workers.capacity.recent_passes import GOOD_FOR
from workers.protocol.messages import Health, ObservedState, Verb

racing = partial(Counted, ("east", "west"), strategy="AllAtOnce")


def test_the_calls_of_a_job_that_follows_its_like():
    rig = Counted(("east", "west"), strategy="Incremental", retainFinished="0s")
    provision(rig.submit("first")).finish(name="first").calls.clear()

    provision(rig.submit()).finish()

    assert rig.workload().closed
    assert rig.calls == [
        "manager: get Job",
        "manager: create Workload",
        "manager: replace Workload status",
        "east: get Job",
        "east: create PodTemplate",
        "east: create ProvisioningRequest",
        "east: get ProvisioningRequest",
        "east: create Job",
        "manager: replace Workload status",
        "manager: patch Job",
        "east: get Job",
        "east: patch Job",
        "east: get Job",
        "east: delete ProvisioningRequest",
        "east: delete PodTemplate",
        "manager: replace Workload status",
        "manager: replace Job status",
        "east: delete Job",
        "manager: patch Workload",
    ]
    assert [event.reason for event in rig.events] == ["Dispatched"] * 2


@pytest.mark.parametrize(
    ("rig", "ordered_to_prepare"),
    [
        (Counted, False),
        (partial(Counted, old_worker=True), True),
        (racing, False),
        (partial(racing, old_worker=True), True),
    ],
)
def test_only_an_old_worker_needs_the_order_prepare_and_the_trace_is_the_same(
    rig, ordered_to_prepare
):
    rig = provision(rig().submit()).wait(2)

    status = rig.workload().status
    assert (status.phase, Verb.PREPARE in rig.verbs) == (Phase.ADMITTED, ordered_to_prepare)
    ended = {str(step.act): step.outcome for step in steps_of(status.steps)}
    told = [ended[act] for act in ("request capacity", "create copy", "commit")]
    assert told == ["done", "done", "committed"]


def test_of_two_clusters_with_room_one_prepares_and_that_takes_no_write():
    rig = racing().submit()
    rig.workers_up = False
    provision(provision(rig), "west").calls.clear()
    rig.workers_up = True

    assert rig.wait(0).workload().status.cluster_name == "east"
    assert rig.calls.count("manager: replace Workload status") == 1
    assert [call for call in rig.calls if call.startswith("west")] == [
        "west: delete ProvisioningRequest",
        "west: delete PodTemplate",
    ]


def preparing(rig):
    """East has made its copy, and the dispatcher has yet to hear so."""
    heard = rig.controllers.received

    def all_but_the_copy(cluster, message):
        if getattr(message, "finding", None) is not ObservedState.PREPARED:
            heard(cluster, message)

    rig.controllers.received = all_but_the_copy
    assert provision(rig).workload().status.lane("east").order is Verb.PROVISION
    assert rig.clusters["east"].get(JOBS, NAMESPACE, "train")["spec"]["suspend"]
    return rig


@pytest.mark.parametrize("next_leaders_clock", [None, 1, -1])
def test_a_copy_whose_order_was_never_written_goes_with_its_job(next_leaders_clock):
    rig = preparing(racing().submit())
    if next_leaders_clock:
        rig.workers_up = False
        rig.world.now += next_leaders_clock
        rig.new_leader().wait(0).workers_up = True

    assert rig.remove(JOBS, "train").clusters["east"].list(JOBS) == []


@pytest.mark.parametrize("waiting", ["central", "west"])
def test_no_cluster_whose_turn_comes_meanwhile_is_asked(waiting):
    rig = Counted(("east", waiting, "north"), strategy="AllAtOnce")
    full = {waiting: Turn(MOST_UNANSWERED, 0, 5.0)}
    with patch.object(RequestLines, "turns", return_value=full):
        preparing(rig.submit())

    assert rig.wait(0.5).clusters[waiting].list(PROVISIONING_REQUESTS) == []


def test_a_copy_that_was_prepared_unasked_has_the_jobs_last_edit():
    rig = Counted().submit().edit(JOBS, "train", metadata={"annotations": {"note": "later"}})

    copy = provision(rig).clusters["east"].get(JOBS, NAMESPACE, "train")

    assert copy["metadata"]["annotations"]["note"] == "later"
    assert Verb.PREPARE not in rig.verbs


@pytest.mark.parametrize("rig", [Counted, racing])
def test_a_copy_that_is_refused_unasked_counts_as_a_failed_request(rig):
    rig = rig().submit()
    failing(rig.clusters["east"], "create", "Job", api_error(403, "not here"))

    assert provision(rig).wait(2).wait(2).workload().status.lane("east").failures == 1


def test_a_copy_that_was_prepared_unasked_stays_stopped_and_goes_with_its_job():
    rig = Counted().submit()
    ((lane, order),) = rig.orders.items()
    rig.workers_up = False
    provision(rig).edit(type(rig.workload()).resource, rig.workload().name, spec={"active": False})
    rig._sent.add(lane)
    rig._follow(*lane, order)
    rig._sent.add(lane)

    assert rig.clusters["east"].get(JOBS, NAMESPACE, "train")["spec"]["suspend"]
    rig.workers_up = True
    assert rig.wait(0).clusters["east"].list(JOBS) == []


def test_an_unhealthy_cluster_does_not_win_with_a_copy_that_it_prepared_unasked():
    rig = provision(Counted().submit().probe(Health.WATCH_STALLED))
    ((lane, order),) = rig.orders.items()
    rig._follow(*lane, order)
    rig.wait(0)

    assert rig.clusters["east"].get(JOBS, NAMESPACE, "train")["spec"]["suspend"]
    assert rig.workload().status.phase is Phase.RACING
    assert rig.probe().workload().status.phase is Phase.ADMITTED


def test_a_name_that_a_watch_wrongly_vouched_for_only_wastes_a_request():
    rig = Counted(("east", "west"), strategy="AllAtOnce")
    rig.is_free = lambda job, now: True
    east = rig.clusters["east"]
    strangers = east.create(JOBS, samples.gpu_job("train", NAMESPACE, "other"))
    assert "east: get Job" not in rig.submit().calls

    lane = provision(rig).wait(2).wait(2).workload().status.lane("east")
    assert (lane.state, "not Roadstead's" in lane.message) == ("Retrying", True)
    assert provision(rig, "west").workload().status.cluster_name == "west"
    assert (east.list(JOBS), east.list(PROVISIONING_REQUESTS)) == ([strangers], [])


def test_a_finished_copy_is_deleted_unread_but_never_its_successor():
    rig = Counted(retainFinished="1m")
    east = provision(rig.submit()).finish().clusters["east"]
    east.delete(JOBS, east.get(JOBS, NAMESPACE, "train"))
    strangers = east.create(JOBS, samples.gpu_job("train", NAMESPACE, "other"))

    assert rig.wait(60).workload().closed
    assert east.list(JOBS) == [strangers]


def _nothing(rig):
    return {}


def _time_passes(rig):
    rig.wait(GOOD_FOR)
    return {}


def _other_pods(rig):
    return {"pod": {"nodeSelector": {"disk": "fast"}}}


@pytest.mark.parametrize(("change", "more"), [(_nothing, 0), (_time_passes, 2), (_other_pods, 2)])
def test_a_dry_run_counts_briefly_and_only_for_its_like(change, more):
    rig = Counted()
    provision(rig.submit("first")).finish(name="first").calls.clear()

    assert len(rig.submit(**change(rig)).dry_runs()) == more


def test_passes_that_no_longer_count_are_let_go():
    rig = provision(Counted().submit("first")).finish(name="first").wait(GOOD_FOR)
    passes = rig._surveyors["east"].passes
    stale = set(passes._answers)

    rig.submit(**_other_pods(rig))

    assert (len(stale), len(passes._answers)) == (2, 2)
    assert stale.isdisjoint(passes._answers)


def test_no_dry_run_is_shared_under_a_resource_quota():
    rig = Counted()
    rig.clusters["east"].create(
        RESOURCE_QUOTAS, {"metadata": {"namespace": NAMESPACE, "name": "q"}}
    )
    provision(rig.submit("first")).finish(name="first").calls.clear()

    assert len(rig.submit().dry_runs()) == 2
    assert "east: list ResourceQuota" in rig.calls


def test_an_answer_that_names_its_job_is_not_shared():
    rig = Counted()
    east = rig.clusters["east"]
    real = east.create

    def create(resource, obj, params=None):
        made = real(resource, obj, params)
        if resource is PODS:
            made["spec"]["nodeSelector"] = {"for": obj["metadata"]["ownerReferences"][0]["name"]}
        return made

    east.create = create
    provision(rig.submit("first")).finish(name="first").calls.clear()

    assert rig.submit().dry_runs() == ["east: dry run Pod"]
