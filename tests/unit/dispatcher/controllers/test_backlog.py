"""A backlog is kept as text, and a new leader serves before it has read it."""

import pytest

from cluster_adapters import names
from cluster_adapters.kube.resources import JOBS
from dispatcher.api.queues import GlobalQueue, WorkloadPriorityClass
from dispatcher.api.workload import Workload
from dispatcher.controllers import recorder
from dispatcher.leader.wiring import Enqueuers
from dispatcher.local import samples
from dispatcher.store.database import DatabaseUnavailableError
from tests.support.unit.rig import NAMESPACE, Rig


def submit(rig, name, gpus, **patch):
    return rig.create(samples.gpu_job(name, NAMESPACE, "gpu", pods=1, gpus=gpus) | patch)


def with_a_backlog(**options):
    """4 of 16 GPUs are free, and the backlog's jobs need 8."""
    rig = submit(Rig(**options), "holder", 12).answer().copy_shows(name="holder", active=1, ready=1)
    for name in ("train-1", "train-2", "other"):
        submit(rig, name, 8)
    return rig.wait(5).wait(5)


def phase(rig, name):
    return rig.workload(name).status.phase


def with_a_newcomer(rig):
    """A new leader that has taken in the holder, a job of 2 GPUs, and the backlog's one shape."""
    sample = rig.workload("other")
    rig.controllers.changed = lambda *change: None
    submit(rig.new_leader(only=[rig.workload("holder").key]), "new", 2)
    rig.controllers.take_in(rig.controllers.caches.jobs.keys_of(NAMESPACE, "new"))
    assert phase(rig.wait(0), "new") == "Pending"
    rig.controllers.admissions.note_unread([sample])
    return rig.wait(0)


def test_a_backlog_reads_as_it_was_stored_and_shares_one_parsed_workload():
    rig = with_a_backlog()
    cache = rig.controllers.caches.workloads

    assert sorted(map(len, cache.alike())) == [1, 3]
    stored = rig.manager.stored(Workload.resource)
    assert {w.key: w for w in cache.values()} == {
        key: Workload.model_validate(obj) for key, obj in stored.items()
    }


def test_a_new_leader_infers_the_requests_that_reconciles_would_make():
    rig = with_a_backlog()
    reconciled = rig.controllers.admissions.jobs()[2]

    inferred = rig.new_leader().controllers.admissions.jobs()[2]

    assert len(inferred) == 3
    assert inferred == reconciled


def test_a_job_that_no_unread_one_could_go_before_starts_at_once():
    rig = with_a_newcomer(with_a_backlog())

    assert phase(rig, "new") == "Racing"
    assert rig.manager.get(GlobalQueue.resource, "", "gpu")["status"]["pendingWorkloads"] == 3


@pytest.mark.parametrize(
    "spec",
    [
        {"queueingStrategy": "StrictFIFO"},
        {"queueingStrategy": "Backfill"},
        {"preemption": {"withinClusterQueue": "LowerPriority"}},
    ],
)
def test_it_waits_where_a_job_that_does_not_fit_can_still_matter(spec):
    assert phase(with_a_newcomer(with_a_backlog(spec=spec)), "new") == "Pending"


def test_a_job_finishes_meanwhile_and_its_quota_is_kept_for_the_backlog():
    rig = with_a_newcomer(with_a_backlog())
    submit(rig.finish(name="holder"), "later", 8)
    rig.controllers.take_in(rig.controllers.caches.jobs.keys_of(NAMESPACE, "later"))

    assert (phase(rig.wait(0), "holder"), phase(rig, "later")) == ("Succeeded", "Pending")
    rig.controllers.take_in()
    assert (phase(rig.wait(0), "train-1"), phase(rig, "later")) == ("Racing", "Pending")


def test_the_shape_label_follows_an_edit():
    rig = with_a_backlog()

    def shape(name):
        return rig.workload(name).metadata.labels[names.SHAPE_LABEL]

    assert shape("train-1") == shape("other")
    rig.edit(JOBS, "other", spec={"parallelism": 0})
    assert shape("train-1") != shape("other")


def test_only_a_change_that_affects_the_backlog_lets_it_hold_up_other_jobs():
    rig, pressing = with_a_backlog(), []
    rig.new_leader(Enqueuers(pressing.append, id, id, low_priority_workload=id)).wait(0)

    def woken(change):
        pressing.clear()
        change()
        return len(set(pressing) - {rig.workload("holder").key})

    def edit(**spec):
        rig.manager.patch(GlobalQueue.resource, "", "gpu", {"spec": spec})

    high = {"metadata": {"name": "high"}, "value": 9}
    assert woken(lambda: edit(dispatch={"retainFinished": "1m"})) == 0
    assert woken(lambda: rig.manager.create(WorkloadPriorityClass.resource, high)) == 3
    assert woken(lambda: edit(runTime={"default": "1h"})) == 3


def test_while_the_database_is_away_a_backlog_waits_for_it_by_name(monkeypatch):
    monkeypatch.setattr(recorder, "MAX_WHOLE", 1)
    stored, away = set(), [True]

    def save(records):
        if away:
            raise DatabaseUnavailableError("It is away.")
        stored.update(r.job["metadata"]["name"] for r in records)

    rig = with_a_backlog(save=save)
    assert rig.recorder.backlog()[0] == 4
    assert rig.recorder.unstored(rig.workload("other").uid) is None

    away.clear()
    for _ in range(5):
        rig.world.now += 5
        rig.recorder.flush()
    assert stored == {"holder", "train-1", "train-2", "other"}


def test_a_running_job_keeps_no_record_of_the_many_clusters_that_it_never_asked():
    rig = Rig([f"c{number:02}" for number in range(20)], strategy=None).submit()
    asked = {lane.name for lane in rig.workload().status.clusters if lane.order}

    status = rig.run(min(asked)).workload().status

    assert (status.phase, len(asked) < 10) == ("Running", True)
    assert {lane.name for lane in status.clusters} == asked
    assert {line.split("|")[2] for line in status.steps} == {"", *asked}


def test_a_new_job_that_depends_on_others_gets_no_quota_while_they_may_be_unread():
    rig = with_a_newcomer(with_a_backlog())
    rig.controllers.changed = lambda *change: None
    job = samples.gpu_job("member", NAMESPACE, "gpu", pods=1, gpus=1)
    job["metadata"]["labels"][names.GROUP_LABEL] = "sweep"
    rig.create(job).controllers.take_in(rig.controllers.caches.jobs.keys_of(NAMESPACE, "member"))
    assert phase(rig.wait(0), "member") == "Pending"

    rig.controllers.take_in()
    assert phase(rig.wait(0), "member") == "Racing"


def test_closed_workloads_are_text_too_and_read_as_they_were_stored():
    rig = Rig(retainFinished="0s")
    for name, ending in (("good", "Complete"), ("bad", "Failed")):
        rig.submit(name).run(name=name).finish(ending, name=name)
    cache = rig.submit().run().controllers.caches.workloads

    assert sorted(map(len, cache.alike())) == [1, 2]
    assert [each.spec.job_ref.name for each in cache.under_way()] == ["train"]
    assert {each.spec.job_ref.name: each.status.phase for each in cache.outside_backlog()} == {
        "good": "Succeeded",
        "bad": "Failed",
        "train": "Running",
    }
