import signal
import subprocess
import sys

import pytest

from cluster_adapters.sandbox.waiting import wait_until

OWNER = """
import signal, sys, time
from pathlib import Path
from cluster_adapters.sandbox.fleet import Sandbox

signal.signal(signal.SIGINT, signal.default_int_handler)
with Sandbox(Path(sys.argv[1]), fleet=(), simulators=False) as sandbox:
    sandbox.processes.signal("redis", signal.SIGSTOP)
    print(*map(sandbox.processes.pid, sandbox.processes.names()), flush=True)
    time.sleep(300)
"""


def alive(pids):
    listing = subprocess.run(["ps", "-o", "stat=", "-p", ",".join(pids)], capture_output=True)
    return [state for state in listing.stdout.split() if not state.startswith(b"Z")]


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT], ids=lambda ending: ending.name)
def test_no_process_outlives_its_owner(tmp_path, ending):
    with subprocess.Popen(
        [sys.executable, "-c", OWNER, tmp_path], stdout=subprocess.PIPE, text=True
    ) as owner:
        try:
            pids = owner.stdout.readline().split()
            assert len(alive(pids)) == 4
        finally:
            owner.send_signal(ending)
    wait_until(lambda: not alive(pids), "the processes to end", seconds=10)
