"""The public entry point of the library."""

import time
import warnings
from collections.abc import Callable, Generator, Mapping, Sequence
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import BinaryIO, Literal, overload

from cluster_adapters.duration import DAY
from cluster_adapters.kube.objects import Obj
from dispatcher.api.cluster import Price
from dispatcher.api.dry_run import DryRunStart
from dispatcher.api.explanation import Explanation
from dispatcher.api.history import BadQueryError, HistoryPage, JobStory, StoredWorkload
from dispatcher.api.time_range import Moment
from dispatcher.api.usage import UsageReport
from dispatcher.api.workload import Workload
from dispatcher.client import dispatcher_client, jobs, prices
from dispatcher.client.control import changes, watch
from dispatcher.client.control.changes import Change
from dispatcher.client.control.job import Job, JobFailedError, job_of
from dispatcher.client.control.listing import Filter, matching_jobs, matching_workloads, one_job
from dispatcher.client.control.targets import (
    Target,
    Targets,
    check_timeout,
    names_in,
    place_of,
    resolve,
    unless_refused,
    wait_for,
)
from dispatcher.client.copies import Copy, copy_on
from dispatcher.client.cost import Cost, cost_of, cost_since
from dispatcher.client.errors import public
from dispatcher.client.groups.rerun import rerun
from dispatcher.client.history import live_or_stored, read_history, read_story
from dispatcher.client.inside.execution import ExecResult, Input, execute
from dispatcher.client.inside.forwarding import PortForward
from dispatcher.client.logs import LogLine, LogQuery, lines_in, read_logs
from dispatcher.client.manager import Manager
from dispatcher.client.prices import Money
from dispatcher.client.run.following import Run
from dispatcher.client.run.launch import code_of, launch, plan
from dispatcher.client.run.project import project_file, spec_from
from dispatcher.client.run.spec import RunSpec
from dispatcher.client.sessions import Session
from dispatcher.client.starts import estimate_starts
from dispatcher.client.submission.apply import Applied, apply
from dispatcher.client.submission.manifests import Source, manifests_in
from dispatcher.client.submission.submit import Submission, create, prepare
from dispatcher.client.usage import read_usage
from dispatcher.client.why import explain_named
from dispatcher.client.workload_list import WorkloadList
from dispatcher.core.history.trace import trace_json


@public
class Client:
    """Does what the commands of the same names do, and raises a RoadsteadError where they fail.

    A job is given as NAME, as KIND/NAME or as what another method has returned. Where several are
    taken, a name may be a group's. A source is a file, a folder or an object.
    """

    def __init__(
        self,
        namespace: str | None = None,
        *,
        kubeconfig: str | Path | None = None,
        context: str | None = None,
        manager: Manager | None = None,
    ) -> None:
        """Finds the manager as kubectl would. The namespace is by default the context's."""
        self.manager = manager or Manager.connect(kubeconfig, context)
        self.namespace = namespace

    def __repr__(self) -> str:
        return f"Client(namespace={self.home!r}, server={self.manager.client.config.server!r})"

    @property
    def home(self) -> str:
        """The namespace in which jobs are looked up."""
        return self.namespace or self.manager.client.config.namespace

    def prepare(self, *sources: Source, queue: str | None = None) -> list[Submission]:
        """Checks jobs as `submit` does, and creates nothing."""
        return prepare(self.manager, list(manifests_in(sources)), self.namespace, queue)

    def estimate(self, submissions: Sequence[Submission]) -> list[DryRunStart | None]:
        """When each job from `prepare` would start. None for one that was submitted already."""
        return estimate_starts(self.manager, submissions)

    def copy_on(self, submission: Submission, cluster: str) -> Copy:
        """What a job from `prepare` would be on that cluster, with its overrides."""
        return copy_on(self.manager, submission, cluster)

    def submit(self, *sources: Source, queue: str | None = None) -> list[Job]:
        """None is created unless all are valid."""
        submissions = self.prepare(*sources, queue=queue)
        created = zip(submissions, create(self.manager, submissions), strict=True)
        return [job_of(jobs.NamedJob(each.kind, job, None)) for each, job in created]

    def run(
        self,
        command: Sequence[str] | None = None,
        *,
        image: str | None = None,
        gpus: int | None = None,
        nodes: int | None = None,
        cpus: float | str | None = None,
        memory: str | None = None,
        time: str | timedelta | None = None,
        workdir: str | Path | None = None,
        workdir_as: Literal["secret", "configmap"] | None = None,
        env: Mapping[str, str | float] | None = None,
        secret: Sequence[str] | None = None,
        volume: Sequence[str] | None = None,
        name: str | None = None,
        queue: str | None = None,
        priority: str | None = None,
        label: Mapping[str, str] | None = None,
        annotation: Mapping[str, str] | None = None,
        run_as: int | None = None,
        array: str | None = None,
        sweep: Mapping[str, Sequence[str | float]] | None = None,
        max_running: int | None = None,
        after: Targets | None = None,
        config: bool = True,
    ) -> Run:
        """Submits the command, and returns at once. Without `config`, roadstead.toml is ignored.

        With `array` or `sweep`, the result is a `Group`.
        """
        flags = {key: value for key, value in locals().items() if key in RunSpec.model_fields}
        if after is not None:
            flags["after"] = names_in(self.home, after)
        spec = spec_from(flags, project_file() if config else None)
        planned = plan(self.manager, self.home, spec, code_of(spec))
        for warning in planned.warnings:
            warnings.warn(warning, stacklevel=3)
        return launch(self.manager, planned)

    def rerun(self, name: Target, *, failed: bool = False) -> list[Job]:
        """Submits a job or a group again, or only what has failed. Returns the new jobs."""
        return rerun(self.manager, *place_of(name, self.home), failed=failed)

    def apply(self, *sources: Source, dry_run: bool = False) -> list[Applied]:
        return apply(self.manager, list(manifests_in(sources)), self.namespace, dry_run=dry_run)

    @overload
    def get(self, name: Target, /) -> Job: ...

    @overload
    def get(
        self,
        /,
        *,
        group: Target | None = None,
        selector: str | None = None,
        phase: str | Sequence[str] = (),
        queue: str | None = None,
        mine: bool = False,
        all_namespaces: bool = False,
    ) -> list[Job]: ...

    def get(
        self,
        name: Target | None = None,
        /,
        *,
        group: Target | None = None,
        selector: str | None = None,
        phase: str | Sequence[str] = (),
        queue: str | None = None,
        mine: bool = False,
        all_namespaces: bool = False,
    ) -> Job | list[Job]:
        """One job by its name, even from the history, or all that pass the filters."""
        wanted = Filter(selector, phase, queue, mine)
        if name is None and group is not None:
            return matching_jobs(self.manager, *place_of(group, self.home), wanted)
        if name is None:
            return matching_jobs(self.manager, "" if all_namespaces else self.home, None, wanted)
        if wanted.narrows or group or all_namespaces:
            raise BadQueryError("Give a job's name or filters, and not both.")
        return job_of(one_job(self.manager, *place_of(name, self.home)))

    def wait(
        self,
        *names: Targets,
        selector: str | None = None,
        timeout: float | None = None,
        check: bool = True,
        progress: watch.Progress | None = None,
    ) -> list[Job]:
        """Until all are over, held or ready. With `check`, JobFailedError unless all went well."""
        ended = wait_for(self.manager, self.home, names, selector, timeout, progress)
        if check and not all(job.went_well for job in ended):
            raise JobFailedError(ended)
        return ended

    def workloads(
        self,
        *,
        selector: str | None = None,
        phase: str | Sequence[str] = (),
        queue: str | None = None,
        mine: bool = False,
        all_namespaces: bool = False,
    ) -> list[Workload]:
        """By namespace, and in the order of their submission."""
        namespace = "" if all_namespaces else self.home
        listed = WorkloadList(self.manager.client, namespace, in_full=True)
        self.manager.require_installed()
        found = matching_workloads(self.manager, listed, Filter(selector, phase, queue, mine))
        return [workload for workload, _ in listed.read(found)]

    def workload(self, name: Target) -> Workload:
        return jobs.find_job(self.manager, *place_of(name, self.home)).require_workload()

    def last_workload(self, name: Target) -> Workload:
        """Also of a job that was cancelled or deleted, from the history."""
        found = live_or_stored(self.manager, *place_of(name, self.home))
        return found.workload if isinstance(found, StoredWorkload) else found.require_workload()

    def why(self, name: Target) -> Explanation:
        return explain_named(self.manager, *place_of(name, self.home))

    def trace(self, name: Target) -> Obj:
        """The job's spans, as `roadstead trace -o json` prints them."""
        return trace_json(self.last_workload(name))

    def history(
        self,
        *,
        all_namespaces: bool = False,
        queue: str | None = None,
        user: str | None = None,
        cluster: str | None = None,
        outcome: str | None = None,
        since: Moment | None = None,
        until: Moment | None = None,
        search: str | None = None,
        limit: int = 50,
        after: str | None = None,
    ) -> HistoryPage:
        """One page of jobs, past and present. Give its `next` as `after` for the one behind it."""
        return read_history(
            self.manager,
            since,
            until,
            namespace="" if all_namespaces else self.home,
            queue=queue,
            user=user,
            cluster=cluster,
            outcome=outcome or None,
            search=search,
            limit=limit,
            after=after,
        )

    def story(self, name: Target) -> JobStory:
        """What `roadstead history NAME` tells of the newest job of that name, or of that id."""
        return read_story(self.manager, *place_of(name, self.home))

    def cost(self, name: Target | None = None, *, seconds: float = DAY) -> Cost:
        """Of one job's whole life, or of the last `seconds` in `namespace`, by default in all."""
        if name:
            return cost_of(self.manager, self.last_workload(name))
        self.manager.require_installed()
        return cost_since(self.manager, self.namespace or "", max(time.time() - seconds, 0))

    def usage(
        self,
        *,
        since: Moment | None = None,
        until: Moment | None = None,
        by: str | Sequence[str] = "namespace",
        step: str | None = None,
        queue: str | None = None,
        user: str | None = None,
        cluster: str | None = None,
        flavor: str | None = None,
    ) -> UsageReport:
        """In `namespace`; by default in all that the user may list, and in this month."""
        return read_usage(
            self.manager,
            since,
            until,
            [by] if isinstance(by, str) else by,
            step,
            namespace=[self.namespace] if self.namespace else [],
            queue=queue,
            user=user,
            cluster=cluster,
            flavor=flavor,
        )

    def prices(self) -> dict[str, list[Price]]:
        """By cluster."""
        return prices.read_prices(self.manager)

    def set_price(
        self,
        flavor: str,
        *,
        per_resource_hour: Mapping[str, Money] | None = None,
        per_node_hour: Money | None = None,
        currency: str | None = None,
        node_size: Mapping[str, str] | None = None,
        clusters: Sequence[str] = (),
    ) -> dict[str, Price]:
        """On those clusters, by default on all. Returns the price by cluster."""
        each, size = per_resource_hour or {}, node_size or {}
        return prices.set_price(self.manager, flavor, clusters, per_node_hour, each, currency, size)

    def unset_price(self, flavor: str, *, clusters: Sequence[str] = ()) -> list[str]:
        """Returns the clusters that had one."""
        return prices.unset_price(self.manager, flavor, clusters)

    def logs(
        self,
        name: Target,
        *,
        follow: bool = False,
        pod: str | None = None,
        container: str | None = None,
        tail: int | None = None,
        attempt: int | None = None,
        previous: bool = False,
        restart: int | None = None,
    ) -> Generator[LogLine]:
        """Line by line, through the dispatcher. With `follow`, until the job ends."""
        namespace, name = place_of(name, self.home)
        query = LogQuery(
            namespace=namespace,
            name=name,
            pod=pod,
            container=container,
            tail=tail,
            follow=follow,
            attempt=attempt,
            previous=previous,
            restart=restart,
        )
        return lines_in(read_logs(dispatcher_client.connect(self.manager), query))

    def exec(
        self,
        name: Target,
        command: Sequence[str],
        *,
        stdin: Input = None,
        stdout: BinaryIO | None = None,
        stderr: BinaryIO | None = None,
        tty: bool = False,
        pod: str | None = None,
        container: str | None = None,
    ) -> ExecResult:
        """In a running job's pod. Output for which no stream is given is in the result."""
        job = place_of(name, self.home)
        dispatcher = dispatcher_client.connect(self.manager)
        session = partial(Session, dispatcher, *job, pod=pod, container=container)
        return execute(session, command, stdin, stdout, stderr, tty)

    def port_forward(
        self,
        name: Target,
        *ports: int | str,
        address: str | Sequence[str] = "localhost",
        pod: str | None = None,
        on_error: Callable[[str], None] | None = None,
    ) -> PortForward:
        """Returns once it listens. A port is 6006, "LOCAL:REMOTE", or ":REMOTE" for a free one."""
        return PortForward(self.manager, *place_of(name, self.home), ports, address, pod, on_error)

    def cancel(
        self, *names: Targets, selector: str | None = None, timeout: float = 30
    ) -> list[Change]:
        """Waits up to `timeout` seconds for the jobs to stop."""
        check_timeout(timeout)
        found = resolve(self.manager, self.home, names, selector)
        return changes.cancel(self.manager, found, timeout)

    def hold(self, *names: Targets, selector: str | None = None) -> list[Change]:
        found = resolve(self.manager, self.home, names, selector)
        return unless_refused(changes.set_active(self.manager, found, False), names)

    def release(self, *names: Targets, selector: str | None = None) -> list[Change]:
        found = resolve(self.manager, self.home, names, selector)
        return unless_refused(changes.set_active(self.manager, found, True), names)

    def set_priority(
        self, *names: Targets, to: str | int, selector: str | None = None
    ) -> list[Change]:
        """Of jobs that have yet to start: a WorkloadPriorityClass, or a number."""
        found = resolve(self.manager, self.home, names, selector)
        return unless_refused(changes.set_priority(self.manager, found, to), names)
