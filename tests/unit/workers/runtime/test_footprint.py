import subprocess
import sys

import pytest

_SCRIPT = """
import sys
import dispatcher.cli.main
from workers.runtime.footprint import prepare_command, prepare_service
prepare_command()
prepare_service()
import {service}, dispatcher.client.manager
print(*sys.modules)
# What was hidden from the libraries is still there for an error message, or for a session.
import rich.console, workers.sessions.session
"""
_UNUSED = {"alembic", "greenlet", "oauthlib", "requests", "rich", "websocket"}


@pytest.mark.parametrize(
    ("service", "unused"),
    [
        ("dispatcher.service", {*_UNUSED, "fastapi"}),
        (
            "workers.service",
            {*_UNUSED, "cffi", "cryptography", "dispatcher.api.crds", "websockets"},
        ),
    ],
)
def test_a_service_loads_no_large_package_that_it_does_not_use(service, unused):
    argv = [sys.executable, "-c", _SCRIPT.format(service=service)]
    loaded = subprocess.run(argv, stdout=subprocess.PIPE, text=True, check=True).stdout.split()
    assert service in loaded
    assert unused.isdisjoint(loaded)
