"""The integration tests' sandbox, with the services on their default settings."""

import pytest

from dispatcher.local.deployment import Deployment
from tests.integration.conftest import deployment, new_team, sandbox, team  # noqa: F401


@pytest.fixture(scope="session")
def started_deployment(sandbox):  # noqa: F811
    return Deployment(sandbox).start()
