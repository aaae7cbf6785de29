"""The jobs of a burst share a PodTemplate, which goes once nothing needs it."""

import pytest

from cluster_adapters import names
from cluster_adapters.capacity.shared_templates import MARGIN_SECONDS, templates_of
from cluster_adapters.kube.objects import key_of
from cluster_adapters.kube.resources import JOBS, POD_TEMPLATES, PROVISIONING_REQUESTS
from cluster_adapters.ownership import Owner
from dispatcher.api.workload import Phase
from dispatcher.core.clusters.orphans import is_wanted
from dispatcher.local import samples
from tests.support.unit.counted import Counted, provision
from tests.support.unit.rig import NAMESPACE
from workers.capacity.recent_templates import BURST, GOOD_FOR
from workers.protocol.assignment import Assignment
from workers.protocol.messages import GarbageCollection, Orphan
from workers.protocol.registry import Registration
from workers.reconcile.following import follow


def after_jobs(count=BURST, **patch):
    rig = Counted(retainFinished="0s")
    for name in (f"earlier-{number}" for number in range(count)):
        provision(rig.submit(name, **patch)).finish(name=name)
    rig.calls.clear()
    return rig


def templates(rig):
    return {key_of(each)[1]: each for each in rig.clusters["east"].list(POD_TEMPLATES)}


def referred_to(rig):
    (request,) = rig.clusters["east"].list(PROVISIONING_REQUESTS)
    return templates_of(request)[0]


def collect(rig):
    """As if a watch had found all of them unused."""
    orphans = [
        Orphan(kind="podtemplates", name=name, uid=obj["metadata"]["uid"], owner=Owner.of(obj))
        for name, obj in templates(rig).items()
    ]
    order = Assignment(GarbageCollection(cluster_uid="east", strays=orphans), None, 0, "")
    east = rig.clusters["east"]
    follow(order, Registration("east", "east"), lambda: east, rig.manager.wall_clock)
    return list(templates(rig))


def test_short_of_a_burst_no_template_outlasts_its_job():
    assert templates(after_jobs(BURST - 1)) == {}


def test_a_job_in_a_burst_makes_no_call_about_a_template():
    rig = after_jobs()
    (shared,) = templates(rig)

    assert referred_to(rig.submit()) == shared
    assert provision(rig).finish().workload().closed
    assert [call for call in rig.calls if "PodTemplate" in call] == []


def test_members_of_a_sweep_share_one_and_keep_their_own_commands():
    rig = after_jobs()
    (shared,) = templates(rig)
    main = samples.gpu_job("train", NAMESPACE, "gpu")["spec"]["template"]["spec"]["containers"][0]
    own = {"env": [{"name": "RATE", "value": "0.1"}], "args": ["--fast"]}
    member = {"metadata": {"labels": {names.INDEX_LABEL: "7"}}}

    rig.submit(pod={"containers": [main | own]}, spec={"template": member})

    assert referred_to(rig) == shared
    copy = provision(rig).clusters["east"].get(JOBS, NAMESPACE, "train")
    assert own.items() <= copy["spec"]["template"]["spec"]["containers"][0].items()


def test_other_pods_get_their_own():
    rig = after_jobs().submit(pod={"nodeSelector": {"disk": "fast"}})

    assert templates(rig)[referred_to(rig)]["template"]["spec"]["nodeSelector"]["disk"] == "fast"


def test_pods_that_are_placed_by_their_jobs_labels_share_none():
    spread = {"topologyKey": "zone", "maxSkew": 1, "matchLabelKeys": [names.WORKLOAD_UID_LABEL]}

    assert templates(after_jobs(pod={"topologySpreadConstraints": [spread]})) == {}


@pytest.mark.parametrize(("pause", "left"), [(GOOD_FOR, 2), (2 * GOOD_FOR, 1)])
def test_a_burst_that_goes_on_gets_a_new_one(pause, left):
    rig = after_jobs().wait(pause)
    (old,) = templates(rig)

    assert referred_to(rig.submit()) != old
    assert len(templates(provision(rig).finish())) == left


def test_it_is_collected_only_when_its_time_is_up_and_no_request_is_left():
    rig = after_jobs()
    shared = list(templates(rig))

    assert collect(rig) == shared
    assert collect(rig.submit().wait(GOOD_FOR + MARGIN_SECONDS + 1)) == shared
    assert collect(provision(rig).finish()) == []


def test_it_is_an_orphan_even_while_the_job_that_made_it_runs():
    rig = provision(after_jobs(BURST - 1).submit())
    (shared,) = templates(rig).values()
    views = rig.controllers.caches.views

    assert Owner.of(shared).workload_uid == rig.workload().uid
    assert not is_wanted(Owner.of(shared), rig.workload(), views["east"], views)


def test_a_job_whose_shared_template_has_gone_asks_again():
    rig = after_jobs().submit()
    east = rig.clusters["east"]
    east.delete(POD_TEMPLATES, templates(rig)[referred_to(rig)])

    rig.answer([("Failed", "True", "FailedToCreatePods")]).wait(30)

    assert referred_to(rig) in templates(rig)
    assert provision(rig).workload().status.phase is Phase.ADMITTED
