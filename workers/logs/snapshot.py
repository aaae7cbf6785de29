"""Sends the logs as they are now, one pod after another."""

from cluster_adapters.errors import ExplainedError
from workers.logs.containers import listed
from workers.logs.contract import BEAT_SECONDS
from workers.logs.source import Source, incomplete


def send_snapshot(source: Source) -> None:
    containers = source.containers()
    if unstarted := [container for container in containers if not container.has_log]:
        pods = listed(f"{container.pod} ({container.waiting_for})" for container in unstarted)
        if len(unstarted) == len(containers):
            advice = "" if all(container.final for container in unstarted) else " Wait with -f."
            raise ExplainedError(f"The container has not started in {pods}.{advice}")
        source.say(f"Not started: {pods}.")
    broken = []
    for container in (container for container in containers if container.has_log):
        transfer = source.start(container, source.tail())
        while not source.transfer_ended.wait(BEAT_SECONDS):
            source.writer.beat()
        source.transfer_ended.clear()
        if transfer.error:
            source.report_break(transfer)
            broken.append(container.pod)
    if broken:
        raise incomplete(broken)
