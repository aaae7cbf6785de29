"""Running `roadstead doctor`."""

import json


def examined(team, **env):
    """The command's outcome, and its findings by check and subject."""
    done = team.cli("doctor", "-o", "json", env={"ROADSTEAD_REDIS_URL": ""} | env)
    findings = json.loads(done.stdout)["findings"]
    assert all(finding["remedy"] for finding in findings if finding["verdict"] != "ok")
    return done, {(finding["check"], finding["subject"]): finding for finding in findings}
