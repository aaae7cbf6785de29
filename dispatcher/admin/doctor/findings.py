"""What the doctor says."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass
from enum import StrEnum

from cluster_adapters.kube.objects import Obj


class Verdict(StrEnum):
    OK = "ok"
    SKIPPED = "skipped"
    """It could not be checked from here."""
    WARNING = "warning"
    FAULT = "fault"
    """Only for what has been proved."""


@dataclass(frozen=True)
class Finding:
    check: str
    subject: str
    verdict: Verdict
    message: str
    remedy: str = ""


@dataclass(frozen=True)
class Topic:
    """One check of one thing."""

    check: str
    subject: str = ""

    def ok(self, message: str) -> Finding:
        return self._found(Verdict.OK, message, "")

    def skipped(self, message: str, remedy: str) -> Finding:
        return self._found(Verdict.SKIPPED, message, remedy)

    def warning(self, message: str, remedy: str) -> Finding:
        return self._found(Verdict.WARNING, message, remedy)

    def fault(self, message: str, remedy: str) -> Finding:
        return self._found(Verdict.FAULT, message, remedy)

    def _found(self, verdict: Verdict, message: str, remedy: str) -> Finding:
        return Finding(self.check, self.subject, verdict, f"{message.rstrip('.')}.", remedy)


def split_remedy(explanation: str, otherwise: str) -> tuple[str, str]:
    """Roadstead's messages give the cause, and then the remedy as their last sentence."""
    cause, _, remedy = explanation.rpartition(". ")
    return (cause, remedy) if cause else (explanation, otherwise)


def is_healthy(findings: Iterable[Finding]) -> bool:
    return all(finding.verdict is not Verdict.FAULT for finding in findings)


def report(findings: list[Finding]) -> Obj:
    return {"ok": is_healthy(findings), "findings": [asdict(finding) for finding in findings]}
