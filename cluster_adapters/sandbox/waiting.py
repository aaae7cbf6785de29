"""Waits for a condition on servers that may not be answering yet."""

import time
from collections.abc import Callable

from cluster_adapters.backoff import Backoff
from cluster_adapters.errors import ExplainedError
from cluster_adapters.kube.errors import KubeError


def wait_until(condition: Callable[[], object], what: str, seconds: float = 60.0) -> None:
    """A failed API call counts as "not yet"."""
    deadline, backoff = time.monotonic() + seconds, Backoff(first=0.02, most=0.25)
    while True:
        try:
            if condition():
                return
            cause = ""
        except KubeError as error:
            cause = f" ({error})"
        if time.monotonic() > deadline:
            raise ExplainedError(
                f"Waited {seconds:g} s for {what}{cause}. See the sandbox's logs folder."
            )
        time.sleep(backoff.next())
