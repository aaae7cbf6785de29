"""The rules by which an API server accepts the status of a Job with `managedBy`."""

from cluster_adapters.kube.objects import find_condition, true_condition
from cluster_adapters.kube.resources import JOBS
from tests.simulation.checks.base import Check

_FINAL = ("Complete", "Failed", "SuccessCriteriaMet", "FailureTarget")
_COUNTERS = ("active", "ready", "terminating", "succeeded", "failed")


def broken_rules(old, new, suspended):
    was, now = ({kind for kind in _FINAL if true_condition(s, kind)} for s in (old, new))
    count = {name: new.get(name, 0) for name in _COUNTERS}
    finished = bool(now & {"Complete", "Failed"})
    resumed = true_condition(old, "Suspended") and (
        (find_condition(new, "Suspended") or {}).get("status") == "False"
    )
    start, end = new.get("startTime"), new.get("completionTime")
    rules = {
        "counters are not negative": min(count.values()) >= 0,
        "ready is at most active": count["ready"] <= count["active"],
        "failed never decreases": count["failed"] >= old.get("failed", 0),
        "succeeded never decreases": count["succeeded"] >= old.get("succeeded", 0),
        "startTime is frozen": old.get("startTime") in (None, start) or suspended or resumed,
        "completionTime goes with Complete": bool(end) == ("Complete" in now),
        "completionTime is frozen": old.get("completionTime") in (None, end),
        "completionTime is not before startTime": not (start and end) or start <= end,
        "Complete needs SuccessCriteriaMet": "Complete" not in now or "SuccessCriteriaMet" in now,
        "Failed needs FailureTarget": "Failed" not in now or "FailureTarget" in now,
        "success excludes failure": not {"SuccessCriteriaMet", "FailureTarget"} <= now,
        "final conditions stay": was <= now,
        "a finished Job has no pods": not (finished and (count["active"] or count["terminating"])),
        "a finished Job has a startTime": not finished or start,
    }
    return [rule for rule, holds in rules.items() if not holds]


class JobStatusIsValid(Check):
    promise = "valid status"

    def begin(self):
        self.fleet.manager.watch(JOBS, self._job_changed)

    def _job_changed(self, old, new):
        if old and new and old.get("status") != new.get("status"):
            rules = broken_rules(old.get("status", {}), new["status"], new["spec"]["suspend"])
            if rules:
                self.fail(f"the status of {new['metadata']['name']} breaks: {'; '.join(rules)}")
