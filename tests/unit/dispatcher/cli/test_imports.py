import subprocess
import sys

_SCRIPT = """
import sys
from workers.runtime.footprint import prepare_command
prepare_command()
import dispatcher.cli.main, dispatcher.cli.render.workloads, dispatcher.client.why
print(*sys.modules)
"""


def test_get_and_why_load_no_large_package_that_they_do_not_use():
    argv = [sys.executable, "-c", _SCRIPT]
    loaded = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.split()

    assert "dispatcher.client.why" in loaded
    assert {"cryptography", "redis", "requests", "structlog", "websockets"}.isdisjoint(loaded)
