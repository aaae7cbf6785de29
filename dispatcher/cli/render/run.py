"""`roadstead run`, as its user sees it. Standard output has only the job's own."""

import contextlib
import os
import signal
import sys
import time
from collections.abc import Iterator
from functools import partial

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding

from cluster_adapters.duration import format_duration
from cluster_adapters.errors import ExplainedError
from dispatcher.api.workload import Phase, WorkloadStatus
from dispatcher.cli.options import Format
from dispatcher.cli.render.control import print_endings
from dispatcher.cli.render.live import changes, mute_logs
from dispatcher.cli.render.log_printer import LogPrinter
from dispatcher.cli.render.logs import frames_for
from dispatcher.cli.render.output import aside, err, note, plain, print_error, state, table, warn
from dispatcher.cli.render.workloads import LANE_HEADERS, lane_row
from dispatcher.client import Client
from dispatcher.client.control.job import progress
from dispatcher.client.control.watch import Watch
from dispatcher.client.groups.following import Group as JobGroup
from dispatcher.client.run.ending import NO_EXIT_CODE, STOPPED, Ending
from dispatcher.client.run.following import Run
from dispatcher.client.run.launch import Plan
from dispatcher.core.explain.start import start_in
from workers.protocol.log_messages import Notice, Output

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
_QUESTION = "\nCancel the {}, detach and let it run, or watch on? [c/d/W] "


def tell_plan(plan: Plan, done: str) -> None:
    spec, first = plan.spec, plan.submissions[0]
    amounts = [(spec.gpus, "GPU"), (spec.cpus, "CPU")]
    each = [f"{n} {unit}{'' if str(n) == '1' else 's'}" for n, unit in amounts if n]
    each += [f"{spec.memory} of memory"] if spec.memory else []
    size = "1 node" if spec.nodes == 1 else f"{spec.nodes} nodes"
    size += f"{', each' if spec.nodes > 1 else ''} with {', '.join(each)}" if each else ""
    size += f", for at most {format_duration(spec.time.total_seconds())}" if spec.time else ""
    what = "Job"
    if spec.is_group:
        what, limit = "Group", f", {spec.limit} at a time" if spec.limit else ""
        size = f"{len(plan.submissions)} jobs{limit}, each of {size}"
    size += f", after {', '.join(spec.after)}" if spec.after else ""
    note(f"{what} {first.namespace}/{plan.name} {done} to queue {first.queue}: {size}.")
    waits = [f"It cannot be admitted for now. {first.warning}"] if first.warning else []
    for warning in (*plan.warnings, *waits, *first.budget_notices):
        warn(warning)


def tell_detached(run: Run) -> None:
    target = f"{run.name} -n {run.namespace}"
    command = "wait" if isinstance(run, JobGroup) else "logs -f"
    note(f"`roadstead {command} {target}` follows it, and `roadstead cancel {target}` stops it.")


def attach(client: Client, run: Run, plan: Plan) -> int:
    """Returns the exit code. An error must not pass for the job's failure, nor for a refusal."""
    mute_logs()
    try:
        if isinstance(run, JobGroup):
            return _attach_group(client, run)
        return _attach_job(client, run, plan)
    except (ExplainedError, OSError) as error:
        note(f"{run.name} goes on, but cannot be followed: {error}", "red")
        tell_detached(run)
        return NO_EXIT_CODE


def _attach_job(client: Client, run: Run, plan: Plan) -> int:
    printer, cancelled = LogPrinter(sys.stdout.buffer, terminal=sys.stdout.isatty()), False
    race = _Race(run.name, plan.spec.workdir is not None and plan.spec.workdir_as == "secret")
    events = run.events(partial(frames_for, client))
    with _noted_signals() as received, contextlib.closing(events), contextlib.closing(race):
        while not isinstance(event := next(events), Ending):
            if isinstance(event, Output):
                race.close()
                if not _printed(printer, event):
                    received.append(signal.SIGPIPE)
            elif isinstance(event, Notice):
                note(event.message, "dim")
            else:
                race.show(event)
            if not received:
                continue
            race.close()
            cancelled, exit_code = _on_signal(client, run, received, cancelled)
            if exit_code:
                _printed(printer, None)
                return exit_code
    _printed(printer, None)
    if cancelled and event.exit_code == STOPPED:
        note(f"{run.name} was cancelled.")
        return 128 + signal.SIGINT
    if event.succeeded:
        note(f"{run.name} succeeded. {event.message}", "green")
    else:
        note(f"{run.name} ended with exit code {event.exit_code}. {event.message}", "red")
    return event.exit_code


def _attach_group(client: Client, group: JobGroup) -> int:
    """Shows its progress: in place on a terminal, and elsewhere in a line now and then."""
    watch, cancelled, shown, due = Watch(client.manager, group.members()), False, "", 0.0
    live = Live(console=err, transient=True, redirect_stdout=False, auto_refresh=False)
    ticks = watch.ticks(None)
    with _noted_signals() as received, contextlib.closing(ticks), contextlib.ExitStack() as cleanup:
        cleanup.callback(live.stop)
        for problem in ticks:
            if problem:
                warn(f"Still waiting. {problem}")
            if received:
                live.stop()
                cancelled, exit_code = _on_signal(client, group, received, cancelled)
                if exit_code:
                    return exit_code
            if time.monotonic() < due:
                continue
            due = time.monotonic() + (0.5 if err.is_terminal else 5)
            line = f"{group.name}: {progress(watch.jobs(read_again=False))}"
            if err.is_terminal:
                live.start()
                live.update(plain(line), refresh=True)
            elif line != shown:
                note(shown := line)
    with aside(True):
        print_endings(jobs := watch.jobs(), Format.TABLE)
    if any(job.result == "failed" for job in jobs):
        note(f"`roadstead rerun {group.name} --failed -n {group.namespace}` reruns the failed.")
    return 0 if all(job.succeeded for job in jobs) else 128 + signal.SIGINT if cancelled else 1


def _on_signal(client: Client, run: Run, received: list[int], cancelled: bool) -> tuple[bool, int]:
    """Returns whether it is being cancelled, and an exit code if the user leaves."""
    number = received[0]
    asks = number == signal.SIGINT and not cancelled
    choice = _choice(run) if asks and sys.stdin.isatty() and sys.stderr.isatty() else "d"
    received.clear()
    if choice != "d":
        return choice == "c" and _cancel(client, run), 0
    note(f"Detached. {run.name} {'is being cancelled' if cancelled else 'goes on'}.")
    if not cancelled:
        tell_detached(run)
    return cancelled, 128 + number


def _printed(printer: LogPrinter, output: Output | None) -> bool:
    """False if the reader has gone, as `head` does. None ends the output."""
    try:
        printer.show(output) if output else printer.close()
    except BrokenPipeError:
        # Python flushes again as it exits.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return False
    return True


def _choice(run: Run) -> str:
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        while True:
            print(
                _QUESTION.format("group" if isinstance(run, JobGroup) else "job"),
                end="",
                file=sys.stderr,
                flush=True,
            )
            if not (line := sys.stdin.readline()):
                raise EOFError
            answer = line.strip().lower() or "w"
            if any(word.startswith(answer) for word in ("cancel", "detach", "watch")):
                return answer[0]
    except (KeyboardInterrupt, EOFError):
        print(file=sys.stderr)
        return "d"
    finally:
        signal.signal(signal.SIGINT, before)


def _cancel(client: Client, run: Run) -> bool:
    try:
        client.cancel(run if isinstance(run, JobGroup) else f"jobs.batch/{run.name}", timeout=0)
    except ExplainedError as error:
        print_error(error)
        return False
    note("Cancelling. Ctrl-C again leaves without waiting for its pods to stop.")
    return True


@contextlib.contextmanager
def _noted_signals() -> Iterator[list[int]]:
    """An exception in their place could strike between reading a line and printing it."""
    received: list[int] = []
    heeded = [each for each in _SIGNALS if signal.getsignal(each) is not signal.SIG_IGN]
    before = {each: signal.signal(each, lambda n, _: received.append(n)) for each in heeded}
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


class _Race:
    """A line for each change, and on a terminal a table while the job waits."""

    def __init__(self, name: str, code_is_secret: bool) -> None:
        self._name, self._may_hint = name, code_is_secret
        self._status, self._began = WorkloadStatus(), time.monotonic()
        self._live: Live | None = None

    def show(self, status: WorkloadStatus | None) -> None:
        elapsed = time.monotonic() - self._began
        if status and not status.result:
            for line in changes(self._status, status):
                err.print(plain(f"{elapsed:6.1f}s  ", "dim") + line, soft_wrap=True)
            if self._may_hint and any("Secret code-" in each.message for each in status.clusters):
                self._may_hint = False
                warn(
                    "The workdir travels as a Secret, which reaches no agent's cluster, and the "
                    "others only if the chart's worker.secretCompanions lists this namespace. If "
                    "it holds no credentials, `--workdir-as configmap` reaches them all."
                )
        self._status = status or self._status
        if not err.is_terminal or self._status.phase not in (Phase.PENDING, Phase.RACING):
            self.close()
            return
        if self._live is None:
            self._live = Live(console=err, transient=True, redirect_stdout=False)
            self._live.start()
        self._live.update(self._picture(elapsed))

    def close(self) -> None:
        if self._live:
            self._live.stop()
            self._live = None

    def _picture(self, elapsed: float) -> RenderableType:
        status = self._status
        start = start_in(status.phase, status.reason, status.start_estimate, time.time())
        heading = plain(f"\n{self._name}  ", "bold") + state(status.phase)
        heading += plain(f"  {elapsed:.0f}s  {start.message if start else ''}", "dim")
        if status.phase is not Phase.RACING:
            return heading
        lanes = table(LANE_HEADERS, map(lane_row, status.clusters))
        return Group(heading, Padding(lanes, (0, 0, 0, 2), expand=False))
