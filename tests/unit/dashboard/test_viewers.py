from types import SimpleNamespace

import pytest
from starlette.requests import Request

from dispatcher.web.auth import Gate, UnknownCallerError
from dispatcher.web.viewers import Viewers, is_private


def viewer(bound="127.0.0.1", public_url=None, peer="127.0.0.1", **headers):
    """For a request with no token, which the gate refuses without asking the manager."""
    listener = SimpleNamespace(getsockname=lambda: (bound, 8080))
    sent = [
        (k.replace("_", "-").encode(), v.encode())
        for k, v in ({"host": "localhost:1"} | headers).items()
    ]
    request = Request({"type": "http", "path": "/", "client": (peer, 1), "headers": sent})
    return Viewers(Gate(None), private=is_private(listener, public_url)).identify(request)


@pytest.mark.parametrize(
    "case",
    [{}, {"bound": "::1", "peer": "::1", "host": "[::1]:80"}, {"public_url": "http://127.0.0.1:9"}],
)
def test_on_loopback_no_token_is_needed(case):
    assert viewer(**case).name is None


@pytest.mark.parametrize(
    "case",
    [
        {"bound": "0.0.0.0"},
        {"bound": "::"},
        {"peer": "192.0.2.1"},
        {"public_url": "https://roadstead.example"},
        {"host": "roadstead.example"},
        {"host": "192.0.2.1"},
        {"x_forwarded_for": "127.0.0.1"},
        {"forwarded": "for=192.0.2.1"},
    ],
)
def test_any_sign_of_another_machine_calls_for_a_token(case):
    with pytest.raises(UnknownCallerError):
        viewer(**case)
