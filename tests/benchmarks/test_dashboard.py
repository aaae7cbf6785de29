"""The dashboard in Chromium, and `get` and `why`, with 10,000 jobs on a real API server."""

import json
import os
import statistics
import subprocess
import sys
import time

import pytest

from tests.benchmarks.meters import cpu_seconds, mebibytes
from tests.benchmarks.overhead import copies, stage
from tests.benchmarks.overhead.fleet import PATIENCE, Fleet
from tests.benchmarks.overhead.stage import NAMESPACE
from tests.benchmarks.overhead.targets import silence_logs
from tests.support.browser import chromium
from tests.support.dashboard import own_dashboard, shown
from tests.support.integration.team import CLUSTERS, until

pytestmark = pytest.mark.timeout(900)

JOBS, RUNS = 10_000, 3
RUNNING, WAITING = copies.name_of(JOBS - 5), copies.name_of(JOBS - 1)
WATCHED_SECONDS = 10
STOPWATCH = """
window.shownAt = new Promise(function look(done, fail) {
  if (document.body?.textContent.includes(%s)) setTimeout(() => done(performance.now()));
  else if (performance.now() > 30000) fail(new Error("the text has not come"));
  else requestAnimationFrame(() => look(done, fail));
});
"""
PAGES = {
    "": "5,000",
    "jobs": "of 10,000",
    "jobs?q=job-0004&page=20": "of 1,000",
    f"jobs/{NAMESPACE}/{WAITING}": "and 995 more",
    "queues": "16 of 16",
    "clusters": "median",
}
COMMANDS = {
    "get workloads": "of 10,000 rows",
    f"get workloads {WAITING}": "global",
    f"why {WAITING}": "and 995 more",
    f"why {RUNNING}": "is Running",
    "get queues": "a100",
}


@pytest.fixture(scope="module")
def kubeconfig():
    """Of ten real jobs, five have finished, one runs and four wait. The rest are their copies."""
    silence_logs()
    with stage.bare_sandbox() as sandbox:
        fleet, jobs = Fleet(sandbox), []
        fleet.set_up(quota=16)
        for number in range(6):
            jobs.append(fleet.submit(copies.name_of(number), pods=2, gpus=8))
            finish = fleet.keep_running(jobs[-1])
            if number < 5:
                finish()
                until(lambda: fleet.workload(jobs[-1]).closed, "its end", PATIENCE)
        fleet.fill(jobs + [fleet.keep_waiting(number, number - 5) for number in range(6, 10)], JOBS)
        for name in ("worker", "stand-ins", *(f"{each}-apiserver" for each in CLUSTERS)):
            sandbox.processes.kill(name)
        yield sandbox.manager.kubeconfig


def load(browser, url, text):
    """By the browser's own clock, with an empty cache: until the frame that shows the text."""
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(STOPWATCH % json.dumps(text))
        page.goto(url, wait_until="commit")
        return page.evaluate("window.shownAt") / 1000


def share_of_a_core(browser, url, process):
    with browser.new_context() as context:
        page = context.new_page()
        page.goto(url)
        before = cpu_seconds(process.pid)
        page.wait_for_timeout(WATCHED_SECONDS * 1000)
        return (cpu_seconds(process.pid) - before) / WATCHED_SECONDS


def median_of(times, what):
    print(f"{statistics.median(times):6.2f} s  {what} (slowest {max(times):.2f} s)")
    return statistics.median(times)


def first_page(browser, kubeconfig):
    """The seconds from the command's start to its link, and to the page."""
    with browser.new_context() as context:
        page = context.new_page()
        page.add_init_script(STOPWATCH % json.dumps(PAGES[""]))
        began = time.monotonic()
        with own_dashboard(kubeconfig) as (url, token, _):
            linked = time.monotonic()
            page.goto(f"{url}/#/?token={token}", wait_until="commit")
            page.evaluate("window.shownAt")
            return linked - began, time.monotonic() - began


def test_the_first_page_shows_within_two_seconds_of_the_start(kubeconfig):
    with chromium() as browser:
        links, pages = zip(*(first_page(browser, kubeconfig) for _ in range(RUNS)), strict=True)
    median_of(links, "from the command's start to its link")
    assert median_of(pages, "from the command's start to the overview") < 2


def test_a_later_page_loads_within_a_second(kubeconfig):
    with chromium() as browser, own_dashboard(kubeconfig) as (url, token, process):
        before, began = mebibytes(process.pid), time.monotonic()
        shown(url, "history", token=token)
        print(f"{time.monotonic() - began:6.2f} s  until every Workload has been read")
        medians = []
        for path, text in PAGES.items():
            link = f"{url}/#/{path}{'&' if '?' in path else '?'}token={token}"
            medians.append(median_of([load(browser, link, text) for _ in range(RUNS)], f"#/{path}"))
        print(f"{mebibytes(process.pid) - before:6.0f} MiB more memory than at its start")
        share = share_of_a_core(browser, f"{url}/#/?token={token}", process)
        print(f"{share:6.1%} of a core for an open overview")
    assert max(medians) < 1


def test_get_and_why_answer_within_a_second(kubeconfig):
    def run(command):
        argv, began = [sys.executable, "-m", "dispatcher", *command.split()], time.monotonic()
        env = os.environ | {"KUBECONFIG": str(kubeconfig)}
        done = subprocess.run(argv, env=env, capture_output=True, text=True, check=True)
        assert COMMANDS[command] in done.stdout + done.stderr
        return time.monotonic() - began

    medians = [median_of([run(each) for _ in range(RUNS)], each) for each in COMMANDS]
    assert max(medians) < 1
