"""A dry run reaches a dispatcher that does not lead, and the leader answers through Redis."""

import threading
from types import SimpleNamespace

from cluster_adapters.kinds.registry import kind_for
from dispatcher.bus.questions import Questions
from dispatcher.cli.render.submit import print_dry_run
from dispatcher.client import dispatcher_client
from dispatcher.client.starts import estimate_starts
from dispatcher.client.submission.submit import Submission
from dispatcher.leader.starts import start_predicting
from dispatcher.server.app import make_app
from dispatcher.server.starts import start_routes
from dispatcher.server.viewers import Viewer
from tests.support.busy_fleet import serving
from tests.support.stand_ins.lone_redis import lone_redis
from tests.support.unit.rig import NAMESPACE, Rig


def test_a_standby_passes_on_the_leaders_estimate(tmp_path, sqlite_database, monkeypatch, capsys):
    an_hour = {"activeDeadlineSeconds": 3600}
    rig = Rig().submit(spec=an_hour).run().submit("second", spec=an_hour).wait(2)
    kind, spec = kind_for("batch/v1", "Job"), rig.workload("second").spec
    jobs = [
        Submission(kind, name, NAMESPACE, [], [], "gpu", spec=spec, kept_out_by=code)
        for name, code in (("third", ""), ("costly", "BudgetSpent"))
    ]
    stopped, viewers = threading.Event(), SimpleNamespace(identify=lambda _: Viewer("ada", bool))
    with lone_redis(tmp_path) as redis:
        standby = make_app("ours", ["127.0.0.1"])
        standby.include_router(start_routes(Questions(redis.settings()).ask, viewers))
        leader = Questions(redis.settings())
        start_predicting(rig.controllers.estimator, leader, sqlite_database, stopped)
        try:
            with serving(standby) as url:
                connected = dispatcher_client.DispatcherClient(url, "ours", "token")
                monkeypatch.setattr(dispatcher_client, "connect", lambda _: connected)
                starts = estimate_starts(None, jobs)
        finally:
            stopped.set()

    assert [each.code for each in starts] == ["Estimated", "BudgetSpent"]
    assert 7200 < starts[0].median - rig.manager.wall_clock() < 8000
    print_dry_run(jobs, starts)
    assert "Ahead of it: team/second." in capsys.readouterr().out
    assert estimate_starts(None, jobs)[0].code == "NotAsked", "the standby has gone"
