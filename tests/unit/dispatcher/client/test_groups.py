"""Arrays, sweeps, --after and rerun, against the real controllers."""

from dataclasses import replace

import pytest

from cluster_adapters import names
from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.objects import annotations_of, with_annotations
from cluster_adapters.kube.resources import CONFIG_MAPS, JOBS, SERVICES
from dispatcher.api.errors import UnreachableError
from dispatcher.api.workload import Workload
from dispatcher.cli.options import Format
from dispatcher.cli.render.workloads import print_workload, print_workloads
from dispatcher.client.control.listing import Filter
from dispatcher.client.groups import known
from dispatcher.client.run.manifests import group_manifests_for
from dispatcher.client.run.project import spec_from
from dispatcher.client.submission import companions, submit
from dispatcher.client.workload_list import WorkloadList
from dispatcher.core.jobs.groups import Member, State
from roadstead import InvalidInputError, NotFoundError, RoadsteadError
from tests.support.unit.clients import client_of
from tests.support.unit.rig import NAMESPACE, Rig, failing


class Lab:
    def __init__(self, **spec):
        self.rig = Rig(spec=spec)
        self.client = client_of(self.rig)

    def run(self, name="tune", **flags):
        started = self.client.run(["python"], image="py", gpus=1, name=name, config=False, **flags)
        self.rig.wait(0).wait(2)
        return started

    def end(self, name, ending="Complete"):
        self.rig.run(name=name).finish(ending, name=name).wait(2)

    def jobs(self):
        return sorted(name for _, name in self.rig.manager.stored(JOBS))

    def with_quota(self):
        return [name for name in self.jobs() if self.rig.workload(name).status.admission]

    def codes(self):
        self.rig.wait(0).wait(2)
        return {self.rig.why(name).code for name in self.jobs()}

    def stored(self, *members):
        """The leader asks a history that has these."""
        self.rig.controllers.groups._read_stored = lambda *_: list(members)
        self.rig.wait(0).controllers.groups.ask_history(("", ""))
        self.rig.wait(0).wait(2)


@pytest.fixture(autouse=True)
def _plain_writes_and_an_empty_history(monkeypatch):
    def write(client, resource, obj, params, travels):
        return None, client.create(resource, obj, params)

    monkeypatch.setattr(submit, "own_name", lambda _: "ada")
    monkeypatch.setattr(companions, "write", write)
    monkeypatch.setattr(known, "_stored_job", lambda *_: None)
    monkeypatch.setattr(known, "_stored_members", lambda *_: [])


def members(command=("python",), **flags):
    spec = spec_from({"image": "py", "name": "t", "command": command} | flags, None)
    return group_manifests_for(spec, "id")


def container(job):
    return job["spec"]["template"]["spec"]["containers"][0]


def test_an_array_has_slurms_syntax():
    for text, indexes in {"3": [3], "0-15:4": [0, 4, 8, 12], "7, 1-2,2%5": [1, 2, 7]}.items():
        assert [job["metadata"]["name"] for job in members(array=text)] == [
            f"t-{index}" for index in indexes
        ]


def test_a_sweep_is_the_product_of_values_as_typed():
    command = ["sh", "--lr={{lr}}", "{{ tag }}/{{index}}", "${lr} {lr}"]
    jobs = members(command, sweep=["lr=1e-3, 0.10", r"tag=$(A),{{lr}}\,b"])
    assert [container(job)["command"][1:] for job in jobs[1:3]] == [
        ["--lr=1e-3", "{{lr}},b/1", "${lr} {lr}"],
        ["--lr=0.10", "$$(A)/2", "${lr} {lr}"],
    ]
    env = {each["name"]: each.get("value") for each in container(jobs[2])["env"]}
    assert (env["lr"], env["tag"], env["ROADSTEAD_INDEX"], len(jobs)) == ("0.10", "$$(A)", "2", 4)
    assert jobs[2]["metadata"]["labels"].keys() == {"lr", names.GROUP_LABEL, names.INDEX_LABEL}


def test_mistakes_are_refused():
    for flags in [
        *({"array": a} for a in ("", "5-1", "1-9:0", "0-9%0", "0-9%", "0-1000", "0-999999", "a")),
        *({"sweep": s} for s in ("lr", "lr=1,", "lr=1,1", "1a=1", "index=1", ["a=1", "a=2"])),
        {"sweep": {name: range(11) for name in "abc"}},
        {"sweep": {"a": 1}},
        {"sweep": "a=1", "array": "1"},
        {"sweep": "a=1", "command": ["python", "{{b}}"]},
        {"max_running": 2},
        {"after": "Not a name"},
    ]:
        with pytest.raises(InvalidInputError):
            members(**flags)


def test_a_run_without_a_sweep_keeps_its_braces():
    job = Lab().client.run(["echo", "{{index}}"], image="py", gpus=1, config=False).job
    assert container(job)["command"] == ["echo", "{{index}}"]


def test_the_limit_holds_across_leaders_and_blocks_nobody():
    lab = Lab(queueingStrategy="StrictFIFO")
    rig, _ = lab.rig, lab.run(array="8-11%2")
    lab.run("other")
    assert lab.with_quota() == ["other", "tune-8", "tune-9"]
    assert rig.why("tune-10").code == "GroupLimit"
    assert "Inadmissible" not in [event.reason for event in rig.events]
    version = rig.workload("tune-11").metadata.resource_version
    lab.end("tune-9")
    assert lab.with_quota() == ["other", "tune-10", "tune-8"]
    # Its pods stop only once a worker is back, and it keeps its turn until then.
    rig.workers_up = False
    rig.remove(JOBS, "tune-8").new_leader().wait(0).wait(2)
    assert lab.with_quota() == ["other", "tune-10"]
    assert rig.workload("tune-11").metadata.resource_version == version
    rig.workers_up = True
    rig.wait(0).wait(5)
    assert lab.with_quota() == ["other", "tune-10", "tune-11"]


def test_a_held_member_gives_up_its_turn_and_a_late_grant_is_taken_back():
    lab = Lab()
    rig, _ = lab.rig, lab.run(array="0-2%1")
    granted = rig.workload("tune-0").status
    lab.client.hold("tune-0")
    rig.wait(0).wait(5)
    assert lab.with_quota() == ["tune-1"]
    last = rig.workload("tune-2")
    granted.admission.job_digest = last.spec.job_digest
    late = granted.model_copy(update={"clusters": []})
    rig.manager.replace(Workload.resource, last.with_status(late), "status")
    rig.wait(0).wait(5)
    assert lab.with_quota() == ["tune-1"]
    assert rig.workload("tune-2").status.last_eviction.reason == "QuotaConflict"


def breaking_at(lab, name, error):
    create = lab.rig.manager.create

    def broken(resource, obj, params=None):
        if obj["metadata"].get("name") == name and "dryRun" not in (params or {}):
            assert (lab.codes(), lab.with_quota()) == ({"GroupIncomplete"}, [])
            lab.rig.manager.create = create
            raise error
        return create(resource, obj, params)

    lab.rig.manager.create = broken


@pytest.mark.parametrize("error", [api_error(403, "exceeded quota"), KeyboardInterrupt()])
def test_a_sweep_that_breaks_off_is_removed(error):
    lab = Lab()
    breaking_at(lab, "tune-2", error)
    with pytest.raises((RoadsteadError, KeyboardInterrupt)):
        lab.run(array="0-3")
    assert lab.jobs() == []
    assert lab.rig.wait(0).orders == {}
    groups = lab.rig.controllers.groups
    assert not any(held for held in vars(groups).values() if isinstance(held, dict))


def test_what_a_killed_client_left_never_runs():
    lab = Lab()
    delete = lab.rig.manager.delete
    breaking_at(lab, "tune-2", KeyboardInterrupt())
    failing(lab.rig.manager, "delete", "Job", api_error(500, "as if it were dead"))
    with pytest.raises(KeyboardInterrupt):
        lab.run(array="0-3")
    lab.rig.manager.delete = delete
    lab.rig.new_leader().wait(100)
    assert lab.codes() == {"GroupIncomplete"}
    lab.rig.wait(30)
    assert lab.codes() == {"GroupAbandoned"}
    lab.run(array="0-3")
    assert len(lab.with_quota()) == 4


def test_deleting_members_leaves_a_group_complete():
    lab = Lab()
    lab.client.run(["python"], image="py", gpus=1, name="tune", array="0-2", config=False)
    for name in ("tune-0", "tune-2"):
        lab.rig.manager.delete(JOBS, lab.rig.manager.get(JOBS, NAMESPACE, name))
    lab.rig.new_leader().wait(0).wait(2)
    assert lab.with_quota() == ["tune-1"]


def test_after_waits_for_success_and_ends_with_a_failure():
    lab = Lab()
    with pytest.raises(NotFoundError):
        lab.run("second", after="first")
    lab.run("second", after=lab.run("first"))
    lab.run("third", after="second")
    assert (lab.with_quota(), lab.rig.why("second").code) == (["first"], "WaitingForDependency")
    lab.end("first")
    assert lab.with_quota() == ["second"]
    lab.end("second", "Failed")
    why = lab.rig.why("third")
    assert (why.code, why.phase) == ("DependencyFailed", "Failed")
    assert why.message == "It was to start after second, which has failed."
    with pytest.raises(RoadsteadError, match="rerun second"):
        lab.client.rerun("third")
    lab.client.rerun("second"), lab.client.rerun("third")
    assert "second-r2" in lab.rig.wait(0).wait(2).why("third-r2").message


@pytest.mark.parametrize(
    ("state", "code"), [(State.SUCCEEDED, "Provisioning"), (State.CANCELLED, "DependencyFailed")]
)
def test_after_goes_by_the_history_and_not_by_a_namesake(state, code):
    lab = Lab()
    lab.run("second", after=lab.run("first"))
    lab.rig.remove(JOBS, "first").new_leader().wait(0).wait(5)
    lab.run("first")
    lab.end("first")
    lab.stored()
    assert lab.rig.why("second").code == "WaitingForDependency"
    lab.stored(Member("first", state))
    assert lab.rig.why("second").code == code


def test_a_rerun_takes_a_failed_members_place(capsys):
    lab = Lab()
    lab.run("report", after=lab.run(sweep={"lr": ["0.1", "1e-3"]}, max_running=1))
    lab.end("tune-0", "Failed")
    with pytest.raises(RoadsteadError, match="tune-1 is not over"):
        lab.client.rerun("tune")
    (again,) = lab.client.rerun("tune", failed=True)
    assert (again.name, again.parameters) == ("tune-0-r2", {"lr": "0.1"})
    assert lab.client.rerun("tune", failed=True) == []
    lab.end("tune-1")
    assert lab.with_quota() == ["tune-0-r2"]
    lab.end("tune-0-r2")
    assert lab.with_quota() == ["report"]
    assert [job.name for job in lab.client.wait("tune")] == ["tune-0-r2", "tune-1"]
    with pytest.raises(InvalidInputError, match="is a group"):
        lab.client.why("tune")
    lab.client.manager.service_problem = lambda: None
    capsys.readouterr()
    manager = lab.client.manager
    print_workloads(manager, WorkloadList(manager.client, NAMESPACE), Filter(), Format.TABLE)
    print_workload(lab.client.manager, NAMESPACE, "tune", Format.TABLE, Filter())
    _, group, report, _, first, *_ = capsys.readouterr().out.splitlines()
    assert group.split()[:3] == ["tune", "gpu", "Succeeded"]
    assert group.endswith("2 of 2 over: 2 succeeded.")
    assert (report.split()[0], first.split()[:3]) == ("report", ["tune-0-r2", "0", "0.1"])


def test_without_the_history_a_group_with_gaps_is_not_judged(monkeypatch):
    def unreachable(*_):
        raise UnreachableError("It is away.")

    lab = Lab()
    lab.run(array="0-1")
    monkeypatch.setattr(known, "_stored_members", unreachable)
    assert lab.client.rerun("tune", failed=True) == []
    lab.rig.remove(JOBS, "tune-0")
    with pytest.raises(RoadsteadError, match="history could not be read"):
        lab.client.wait("tune")


def test_a_rerun_has_the_same_code_or_is_refused(tmp_path):
    lab = Lab()
    manager = lab.rig.manager
    (tmp_path / "train.py").write_text("print(1)")
    old = lab.run("train", workdir=tmp_path, workdir_as="configmap", nodes=2).job
    lab.end("train")
    (new,) = lab.client.rerun("train")
    pins = names.FINGERPRINTS_ANNOTATION
    assert annotations_of(new.manifest)[pins] == annotations_of(old)[pins]
    (code,), (service,) = manager.list(CONFIG_MAPS), manager.list(SERVICES)
    for shared in (code, service):
        assert [o["name"] for o in shared["metadata"]["ownerReferences"]] == ["train", "train-r2"]
    lab.rig.remove(JOBS, "train-r2").edit(CONFIG_MAPS, code["metadata"]["name"], data={"a": "b"})
    with pytest.raises(RoadsteadError, match="is not as it was"):
        lab.client.rerun("train")
    lab.rig.remove(CONFIG_MAPS, code["metadata"]["name"])
    with pytest.raises(RoadsteadError, match="code of train was deleted"):
        lab.client.rerun("train")


def test_a_single_job_needs_no_right_to_list_jobs(monkeypatch):
    def forbidden(*_):
        raise api_error(403, "cannot list")
        yield

    monkeypatch.setattr(known, "list_jobs", forbidden)
    lab = Lab()
    assert lab.run("train").name == "train"
    with pytest.raises(NotFoundError, match="has no job other"):
        lab.client.why("other")


def test_each_member_counts_its_own_reruns():
    lab = Lab()
    lab.run(array="0-1")
    for index in range(2):
        lab.end(f"tune-{index}", "Failed")
        assert [job.name for job in lab.client.rerun("tune", failed=True)] == [f"tune-{index}-r2"]
    with pytest.raises(RoadsteadError, match="tune-1-r2 is not over"):
        lab.client.rerun("tune-1")


def test_only_its_own_reruns_speak_for_a_job():
    lab = Lab()
    lab.run("train")
    lab.end("train")
    lab.client.rerun("train")
    lab.rig.wait(0).wait(2)
    lab.end("train-r2")
    lab.rig.remove(JOBS, "train")
    lab.run("train"), lab.run("train-r3")
    lab.end("train", "Failed")
    assert [job.name for job in lab.client.rerun("train", failed=True)] == ["train-r4"]


def deleted_but_stored(lab, monkeypatch, name):
    stored = replace(known._present_job(lab.client.manager, NAMESPACE, name), uid="")
    monkeypatch.setattr(known, "_stored_members", lambda _, __, n: [stored] * (n == "tune"))
    monkeypatch.setattr(known, "_stored_job", lambda _, __, n: stored if n == name else None)
    lab.rig.remove(JOBS, name)


def test_a_rerun_does_not_join_a_later_group_of_that_name(monkeypatch):
    lab = Lab()
    lab.run(array="7")
    lab.end("tune-7", "Failed")
    deleted_but_stored(lab, monkeypatch, "tune-7")
    lab.run(array="0")
    with pytest.raises(RoadsteadError, match="another group has the name tune"):
        lab.client.rerun("tune-7")


def test_wait_overlooks_no_deleted_member(monkeypatch):
    def results(*given, **options):
        return {j.name: j.result for j in lab.client.wait(*given, check=False, **options)}

    lab = Lab()
    lab.run(sweep={"a": "0,1", "b": "0,1"})
    for name, ending in {"tune-0": "Failed", "tune-1": "Complete", "tune-2": "Complete"}.items():
        lab.end(name, ending)
    deleted_but_stored(lab, monkeypatch, "tune-0")
    lab.rig.remove(JOBS, "tune-3")
    both = {"tune-0": "failed", "tune-1": "succeeded"}
    assert results("tune[0-1]") == results("tune", selector="a=0") == both
    assert results("tune[0]") == {"tune-0": "failed"}
    assert results("tune[1-2]") == {"tune-1": "succeeded", "tune-2": "succeeded"}
    assert results("tune") == both | {"tune-2": "succeeded", "tune-?": "cancelled"}
    with pytest.raises(NotFoundError):
        results("tune[8]")


def test_a_group_is_judged_by_its_reruns_and_stays_one_row(capsys):
    lab = Lab()
    group = lab.run(array="0-1")
    lab.end("tune-0", "Failed"), lab.end("tune-1")
    lab.client.manager.service_problem = lambda: None
    capsys.readouterr()
    listed = WorkloadList(lab.client.manager.client, NAMESPACE)
    print_workloads(lab.client.manager, listed, Filter(queue="gpu"), Format.TABLE)
    print_workload(lab.client.manager, NAMESPACE, "tune", Format.TABLE, Filter(phase="Failed"))
    printed = [line.split()[0] for line in capsys.readouterr().out.splitlines() if line]
    assert printed == ["NAME", "tune", "NAME", "tune-0", "1"]
    lab.client.rerun(group, failed=True)
    lab.rig.wait(0).wait(2)
    lab.end("tune-0-r2")
    assert group.wait(timeout=0).succeeded
    assert [job.name for job in lab.client.get(group=group)] == ["tune-0-r2", "tune-1"]


def test_a_stalled_watch_abandons_no_group():
    lab = Lab()
    rig, jobs = lab.rig, lab.rig.controllers.caches.jobs._stored[JOBS]
    get, unseen = jobs.get, {names.INCOMPLETE_ANNOTATION: "true"}

    def stale(*key):
        job = get(*key)
        return job.of(job.kind, with_annotations(job.read(), unseen)) if key[1] == "tune-0" else job

    jobs.get = stale
    lab.run(array="0-1")
    rig.wait(200)
    assert lab.codes() == {"GroupIncomplete"}
    jobs.get = get
    rig.wait(0).wait(2)
    assert lab.with_quota() == ["tune-0", "tune-1"]


def test_arguments_as_a_notebook_gives_them():
    lab = Lab()
    client, run = lab.client, lab.run("train")
    for mistake in ({"timeout": "5m"}, {"selector": {"lr": "0.1"}}):
        for method in (client.wait, client.cancel):
            with pytest.raises(InvalidInputError):
                method(run, **mistake)
    assert not client.workload(run).deleting
    assert client.trace(run) == client.trace("train")
    lab.end("train")
    with pytest.raises(RoadsteadError, match="over already"):
        client.hold(run)


def test_deleting_a_failed_member_makes_no_group_of_manifests_succeed():
    lab = Lab()
    for name in "ab":
        lab.rig.submit(name, metadata={"labels": {names.GROUP_LABEL: "prepare"}})
    lab.run("report", after="prepare")
    lab.end("a", "Failed")
    lab.rig.remove(JOBS, "a").wait(5)
    lab.end("b")
    assert lab.rig.why("report").code == "DependencyFailed"
