"""100,000 pending Jobs on a real API server, and 100 clusters: memory, rest and restarts."""

import os
import statistics
import sys
import time

from cluster_adapters.kube.objects import true_condition
from cluster_adapters.kube.resources import JOBS
from tests.benchmarks.overhead import stage
from tests.benchmarks.overhead.fleet import PATIENCE, Fleet
from tests.benchmarks.overhead.stage import NAMESPACE
from tests.benchmarks.overhead.targets import judge, silence_logs
from tests.support.integration.team import CLUSTERS, until
from tests.support.integration.writes import WriteCounter

STAND_INS = [f"stand-in-{number}" for number in range(100 - len(CLUSTERS))]
# One job holds 16 GPUs, and each of the backlog needs 4 or more. That leaves room for two of 1.
QUOTA, SHAPES = 18, 8
RESTARTS = 3
REST_SECONDS = 20


def interrupt(fleet, name, end, earlier, finish):
    """Meanwhile one job ends and another comes. Returns when each is dealt with, and the next."""
    with stage.starts(fleet.sandbox) as starts:
        began = time.monotonic()
        end()
        finish()
        job = fleet.submit(name)
        started = starts.of(name, PATIENCE) - began

    def is_complete():
        return true_condition(fleet.client.get(JOBS, NAMESPACE, earlier).get("status"), "Complete")

    until(is_complete, "the earlier job's result", PATIENCE)
    return began, started, time.monotonic() - began, job


def main(count=100_000):
    silence_logs()
    # Later releases of etcd say how far a watch has come when they are asked. Without that, the
    # API server could answer no consistent list from its cache.
    os.environ["ETCD_EXPERIMENTAL_WATCH_PROGRESS_NOTIFY_INTERVAL"] = "1s"
    with stage.bare_sandbox() as sandbox:
        fleet, processes = Fleet(sandbox), sandbox.processes
        fleet.set_up(QUOTA, STAND_INS)
        fleet.keep_running(fleet.submit("holder", pods=2, gpus=8))
        finish = fleet.keep_running(fleet.submit("small"))
        fleet.say(f"{len(CLUSTERS)} real clusters and {len(STAND_INS)} stand-ins are Ready")
        fleet.fill([fleet.keep_waiting(n, pods=n + 2) for n in range(SHAPES)], count)
        fleet.say(f"{count} Jobs and their Workloads are stored")

        writes = WriteCounter(sandbox)
        processes.restart("dispatcher")
        until(lambda: fleet.pending() == count, "every job to be counted", PATIENCE)
        until(lambda: fleet.share_of_a_core(5) < 0.25, "every job to have had its turn", PATIENCE)
        stage.await_quiet(sandbox, 3)
        written = stage.without_leases(writes)
        fleet.say(f"each has been reconciled and is in the history, after the writes {written}")
        writes = WriteCounter(sandbox)
        busy, at_rest = fleet.share_of_a_core(REST_SECONDS), stage.without_leases(writes)
        fleet.say(f"at rest the dispatcher takes {busy:.1%} of a core, and writes {at_rest}")

        def restart():
            processes.kill("dispatcher")
            processes.restart("dispatcher")

        peaks, starts, results, earlier = [fleet.peak()], [], [], "small"
        for name in (f"small-{number}" for number in range(RESTARTS)):
            began, started, ended, job = interrupt(fleet, name, restart, earlier, finish)
            fleet.await_backlog()
            fleet.say(
                f"after SIGKILL a new job started in {started:.1f} s, a result showed within "
                f"{ended:.1f} s, and the backlog was read in {time.monotonic() - began:.1f} s"
            )
            finish, earlier = fleet.keep_running(job), name
            peaks.append(fleet.peak())
            starts.append(started)
            results.append(ended)

        fleet.start_service("dispatcher-2")
        time.sleep(5)
        until(lambda: fleet.is_serving("dispatcher-2"), "the standby to be warm", PATIENCE)
        _, taken_over, _, _ = interrupt(
            fleet, "last", lambda: processes.stop("dispatcher"), earlier, finish
        )
        fleet.say(f"after SIGTERM a standby started a new job in {taken_over:.1f} s")
        assert fleet.pending() in (count, count + 1)
        return judge(
            [
                ("a dispatcher's peak MiB", max(*peaks, fleet.peak("dispatcher-2")), "<=", 1024),
                ("writes at rest", sum(at_rest.values()), "<=", 0),
                ("median seconds to a new job's start", statistics.median(starts), "<=", 30),
                ("the longest of those", max(starts), "<=", 30),
                ("the longest to a finished job's result", max(results), "<=", 30),
            ]
        )


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
