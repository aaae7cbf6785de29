"""Each code of `why`, in a situation that the controllers and workers are led into."""

from pathlib import Path

import pytest

from cluster_adapters import names
from cluster_adapters.kube.errors import api_error
from cluster_adapters.kube.resources import JOBS, NAMESPACES, SECRETS
from cluster_adapters.sandbox.operators.trainer import CLUSTER_RUNTIMES
from dispatcher.api.cluster import WorkerCluster
from dispatcher.api.queues import Cohort, GlobalQueue, ResourceFlavor, WorkloadPriorityClass
from dispatcher.api.workload import Workload
from dispatcher.core.explain.remedies import REMEDIES
from dispatcher.local.samples import GPU, gpu_job
from tests.support.integration.team import OUT_OF_STOCK, PROVISIONED
from tests.support.kind_samples import SAMPLES, pod
from tests.support.trainjob_samples import ONLY_GPUS, TORCH, trainjob
from tests.support.unit import karpenter
from tests.support.unit.karpenter import refused_by_karpenter
from tests.support.unit.quotas import cohort_manifest, groups
from tests.support.unit.rig import NAMESPACE, Rig, failing
from tests.support.unit.service_rig import ServiceRig
from tests.support.unit.stored import merged
from workers.protocol import wire
from workers.protocol.messages import Health
from workers.reconcile import reconciler

QUEUE, CLUSTER = GlobalQueue.resource, WorkerCluster.resource
TWO = ("east", "west")
HOUR = 3600
ACCEPTED = PROVISIONED[:1]
FAILED = [("Failed", "True", "InternalError")]
NO_RETRY = {"provisioning": {"retryStrategy": {"backoffLimitCount": 0}}}
LABELLED = {"metadata": {"labels": {names.QUEUE_LABEL: "gpu"}}}
RESIZE_FAILED = "failed to increase node group size: "


def labelled(**labels):
    return {"metadata": {"labels": labels}}


def noted(**annotations):
    return {"metadata": {"annotations": annotations}}


def running(clusters=("east",), **dispatch):
    return Rig(clusters, **dispatch).submit().run()


def service():
    return ServiceRig().serve()


def refused(*pools):
    return Rig().submit().answer(OUT_OF_STOCK).probe(pools=pools).wait(5)


def racing_then(**flags):
    return Rig(TWO).submit().edit(CLUSTER, "east", spec=flags).wait(5)


def sick(health):
    return Rig(TWO).submit().probe(health).wait(5).wait(5)


def overridden(overrides, **pod_spec):
    return Rig().edit(CLUSTER, "east", spec={"overrides": overrides}).submit(pod=pod_spec).wait(5)


def without_default_account():
    rig = Rig().edit(CLUSTER, "east", spec={"createNamespaces": True})
    said = 'error looking up service account team/default: serviceaccount "default" not found'
    failing(rig.clusters["east"], "create", "Pod", api_error(403, said))
    return rig.submit().wait(5)


def needing(**pod_spec):
    return Rig().submit(pod=pod_spec).wait(5)


def bringing(reference, secret_type="Opaque", rig=None):
    secret = {"metadata": {"namespace": NAMESPACE, "name": "key"}, "type": secret_type}
    rig = (rig or Rig()).add(SECRETS, secret)
    return rig.submit(**noted(**{names.COMPANIONS_ANNOTATION: reference})).wait(5)


def prepared(change):
    rig = Rig()
    change(rig.clusters["east"])
    return rig.submit().wait(5)


def with_runtimes(on_manager, on_east):
    rig = Rig()
    for server, found in ((rig.manager, on_manager), (rig.clusters["east"], on_east)):
        if found:
            server.create(CLUSTER_RUNTIMES, found)
    return rig.create(merged(trainjob(ONLY_GPUS, "train"), LABELLED)).wait(5).wait(5)


def drop_namespace(cluster):
    cluster.delete(NAMESPACES, cluster.get(NAMESPACES, "", NAMESPACE))
    failing(cluster, "create", "PodTemplate", api_error(404, "no such namespace"))


def waiting_container(reason):
    container = {"name": "main", "state": {"waiting": {"reason": reason}}}
    return Rig().submit().answer().add_pod({"containerStatuses": [container]})


def lost(policy="Restart"):
    return running(failover={"policy": policy}).probe(Health.UNREACHABLE).wait(900)


def leased():
    rig = Rig(failover={"policy": "Lease"}).submit().answer()
    began = rig.workload().status.to_json()["startedAt"]
    return rig.copy_shows(active=2, ready=2, startTime=began)


def preemption():
    rig = Rig(spec={"preemption": {"withinClusterQueue": "LowerPriority"}})
    rig.add(WorkloadPriorityClass.resource, {"metadata": {"name": "high"}, "value": 9})
    return rig.submit().run(), labelled(**{names.PRIORITY_CLASS_LABEL: "high"})


def stopping(rig):
    """No worker confirms that its pods are gone, so it stays Evicting."""
    rig.workers_up = False
    return rig


def preempted():
    rig, urgent = preemption()
    return stopping(rig).submit("urgent", **urgent).wait(1)


def growing(parallelism, gpus=24):
    rig = Rig(spec={"resourceGroups": groups({"a100": {GPU: gpus}})})
    rig.submit(spec={"completions": 9}, **noted(**{names.ELASTIC_ANNOTATION: "true"})).run()
    return rig.edit(JOBS, "train", spec={"parallelism": parallelism}).wait(5)


def failed_five_times():
    rig = Rig(**NO_RETRY).submit()
    for _ in range(5):
        rig.answer(FAILED).wait(HOUR)
    return rig


def operator_on_manager():
    writer = [{"manager": "spark-operator", "subresource": "status"}]
    spark = merged(SAMPLES["spark"].objects[0], LABELLED)
    return Rig().create(merged(spark, {"metadata": {"name": "train", "managedFields": writer}}))


def unreadable_secret():
    rig = Rig()
    failing(rig.manager, "get", "Secret", api_error(403, "forbidden"))
    return bringing("Secret/key", rig=rig)


def slow_to_prepare():
    rig = Rig(TWO).submit()
    follow = rig._follow
    rig._follow = lambda cluster, key, order: (
        order.verb == "Prepare" or order.may_prepare or follow(cluster, key, order)
    )
    return rig.answer().wait(30)


def without_workers():
    return stopping(Rig()).submit().wait(60)


def too_large_an_order():
    rig = stopping(Rig()).submit()
    (order,) = rig.orders.values()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(wire, "MAX_ORDER_BYTES", 200)
        answer = wire.read_instruction(order.key, wire.write_instruction(order).decode(), 1)
    rig.controllers.received("east", answer)
    return rig.wait(0).wait(5)


def without_adapter():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(reconciler, "KINDS", {})
        return Rig().submit().wait(5)


def same_cluster_twice():
    rig = Rig()
    rig.register("twin", "east")
    return rig.submit().wait(5)


def copy_deleted():
    rig = running()
    rig.clusters["east"].delete(JOBS, rig.clusters["east"].get(JOBS, NAMESPACE, "train"))
    return rig.wait(0)


def granted_by_a_deposed_leader():
    rig = Rig().submit("first").submit()
    first, late = rig.workload("first"), rig.workload()
    rig.manager.replace(Workload.resource, late.with_status(first.status), "status")
    return stopping(rig).wait(0)


def removed_by_force():
    rig = running()
    rig.manager.erase(CLUSTER, rig.manager.get(CLUSTER, "", "east"))
    return stopping(rig).wait(0)


def lease_ran_out():
    failed = {"type": "Failed", "status": "True", "reason": "DeadlineExceeded"}
    rig = leased()
    began = rig.clusters["east"].get(JOBS, NAMESPACE, "train")["status"]["startTime"]
    return rig.copy_shows(startTime=began, conditions=[failed])


OF_THE_JOB = {
    "WaitingForQuota": lambda: Rig().submit("first").submit().wait(1),
    "ExceedsQuota": lambda: Rig().submit(spec={"parallelism": 3, "completions": 3}).wait(1),
    "UnknownQueue": lambda: Rig().submit(**labelled(**{names.QUEUE_LABEL: "none"})).wait(1),
    "UnknownFlavor": lambda: Rig().remove(ResourceFlavor.resource, "a100").submit().wait(1),
    "UnknownRuntime": lambda: with_runtimes(None, None),
    "UnknownPriorityClass": lambda: Rig().submit(**preemption()[1]).wait(1),
    "NamespaceNotAllowed": lambda: (
        Rig(spec={"namespaceSelector": {"matchLabels": {"a": "b"}}}).submit().wait(1)
    ),
    "ResourceNotCovered": lambda: (
        Rig(spec={"resourceGroups": groups({"a100": {"cpu": 1}})}).submit().wait(1)
    ),
    "NoMatchingFlavor": lambda: needing(nodeSelector={"agentpool": "other"}),
    "QueueStopped": lambda: Rig(spec={"stopPolicy": "Hold"}).submit().wait(1),
    "BudgetSpent": lambda: (
        Rig(spec={"budget": {"limits": [{"resource": GPU, "hours": 0, "period": "Day"}]}})
        .submit()
        .wait(1)
    ),
    "ExceedsRunTime": lambda: (
        Rig(spec={"runTime": {"max": "1m"}}).submit(spec={"activeDeadlineSeconds": 61}).wait(1)
    ),
    "InvalidQueue": lambda: (
        Rig(spec={"resourceGroups": groups({"a100": {GPU: (16, 1)}})}).submit().wait(1)
    ),
    "InvalidCohort": lambda: (
        Rig(spec={"cohortName": "a"})
        .add(Cohort.resource, cohort_manifest("a", quota=(1, 1)))
        .submit()
        .wait(1)
    ),
    "CohortCycle": lambda: (
        Rig(spec={"cohortName": "a"})
        .add(Cohort.resource, cohort_manifest("a", "b"))
        .add(Cohort.resource, cohort_manifest("b", "a"))
        .submit()
        .wait(1)
    ),
    "NoClusters": lambda: Rig(()).submit().wait(1),
    "Deactivated": lambda: (rig := running()).edit(
        Workload.resource, rig.workload().name, spec={"active": False}
    ),
    "TooManyFailedStarts": failed_five_times,
    "MaximumExecutionTimeExceeded": lambda: (
        Rig().submit(**labelled(**{names.MAX_EXECUTION_LABEL: "60"})).run().wait(60)
    ),
    "NotManaged": lambda: Rig().add(JOBS, gpu_job("train", NAMESPACE, "gpu")),
    "OperatorOnManager": operator_on_manager,
    "InvalidJob": lambda: Rig().submit(**noted(**{names.SCHEDULING_ANNOTATION: "other"})).wait(1),
    "IncompleteGroup": lambda: (
        Rig().create(merged(pod("train-0", {GPU: 1}, group="train", of=2), LABELLED)).wait(1)
    ),
    "Provisioning": lambda: Rig().submit(),
    "Starting": lambda: Rig().submit().answer(),
    "WaitingForPods": lambda: Rig().submit().answer().wait(30),
    "PodsUnschedulable": lambda: (
        Rig()
        .submit()
        .answer()
        .add_pod({"conditions": [{"type": "PodScheduled", "reason": "Unschedulable"}]})
    ),
    "ImagePullFailed": lambda: waiting_container("ImagePullBackOff"),
    "ContainerCannotStart": lambda: waiting_container("CreateContainerConfigError"),
    "ContainerCrashing": lambda: waiting_container("CrashLoopBackOff"),
    "PodsReady": running,
    "Updating": lambda: service().scale(3),
    "UpdateWaiting": lambda: service().scale(3).answer(FAILED),
    "UpdateRefused": lambda: service().scale(17),
    "ReplicasNotReady": lambda: service().shows(readyReplicas=1).wait(30),
    "Growing": lambda: growing(3),
    "GrowthWaiting": lambda: growing(4),
    "GrowthRefused": lambda: growing(3).answer(FAILED).wait(1),
    "ClusterUnreachable": lambda: running().probe(Health.UNREACHABLE).wait(5).wait(5),
    "WaitingForLease": lambda: leased().probe(Health.UNREACHABLE).wait(900).wait(1),
    "WaitingForCluster": lambda: lost(policy="Wait").wait(1),
    "ClusterReturned": lambda: lost().copy_shows(active=2, ready=0).probe(),
    "Preempted": preempted,
    "ProvisioningTimeout": lambda: refused().wait(HOUR),
    "ProvisioningFailed": lambda: Rig(**NO_RETRY).submit().answer(FAILED),
    "PodsReadyTimeout": lambda: Rig().submit().answer().wait(30).wait(HOUR),
    "CopyLost": copy_deleted,
    "ClusterDrained": lambda: stopping(running()).edit(CLUSTER, "east", spec={"draining": True}),
    "JobChanged": lambda: stopping(running()).edit(JOBS, "train", spec={"parallelism": 1}),
    "Succeeded": lambda: running().finish(),
    "Failed": lambda: running().finish("Failed"),
    "Cancelled": lambda: (rig := stopping(running())).remove(
        Workload.resource, rig.workload().name
    ),
}

OF_THE_LAST_ATTEMPT = {
    "ClusterLost": lost,
    "ClusterFenced": lambda: lost(policy="Wait").edit(CLUSTER, "east", spec={"fenced": True}),
    "ClusterRemoved": removed_by_force,
    "LeaseExpired": lease_ran_out,
    "QuotaConflict": granted_by_a_deposed_leader,
}

OF_A_CLUSTER = {
    "NotItsTurn": lambda: Rig(TWO, clusters=["west", "east"], strategy="Incremental").submit(),
    "NotAsked": lambda: (
        Rig(TWO, clusters=["west", "east"], strategy="Incremental").submit().run("west")
    ),
    "HedgeTooDear": lambda: (
        Rig(TWO, strategy="Adaptive")
        .submit("first")
        .run("west", "first")
        .finish(cluster="west", name="first")
        .submit()
    ),
    "Requested": lambda: Rig().submit(),
    "Provisioning": lambda: Rig().submit().answer(ACCEPTED),
    "Provisioned": slow_to_prepare,
    "OutOfStock": lambda: refused(("gpu", 0, 4, f"{RESIZE_FAILED}ZonalAllocationFailed")),
    "CloudQuotaExceeded": lambda: refused(
        ("gpu", 0, 4, f"{RESIZE_FAILED}OperationNotAllowed: exceeds approved NDASv4 Cores quota")
    ),
    "PoolAtMaximum": lambda: refused(("gpu", 4, 4), ("cpu", 0, 9, "AllocationFailed")),
    "ScaleUpFailed": lambda: refused(("gpu", 0, 4, f"{RESIZE_FAILED}SubnetIsFull")),
    "NoCapacity": lambda: refused(("gpu", 3, 4), ("cpu", 0, 9, "AllocationFailed")),
    "NodePoolAtLimit": lambda: refused_by_karpenter(karpenter.AT_LIMIT),
    "NoOffering": lambda: refused_by_karpenter(karpenter.NO_OFFERING),
    "NoMatchingNodePool": lambda: refused_by_karpenter(karpenter.MISMATCH),
    "PartialGang": lambda: refused_by_karpenter(karpenter.AT_LIMIT, placed=1).wait(300),
    "NoRoom": lambda: Rig().with_fixed_nodes(1).submit().wait(5),
    "AutoscalerBusy": lambda: (
        Rig(spec={"resourceGroups": groups({"a100": {GPU: 32}})})
        .submit("first")
        .answer(ACCEPTED)
        .submit()
        .wait(60)
        .wait(5)
    ),
    "NoAutoscaler": lambda: Rig().submit().wait(60).wait(5),
    "Retrying": lambda: Rig().submit().answer(FAILED),
    "RequestFailed": lambda: Rig(TWO, **NO_RETRY).submit().answer(FAILED),
    "MissingCRD": lambda: prepared(
        lambda east: failing(east, "create", "ProvisioningRequest", api_error(404, "not found"))
    ),
    "MissingRuntime": lambda: with_runtimes(ONLY_GPUS, None),
    "DifferentRuntime": lambda: with_runtimes(ONLY_GPUS, TORCH),
    "MissingNamespace": lambda: prepared(drop_namespace),
    "NamespaceNotReady": without_default_account,
    "MissingStorageClass": lambda: overridden(
        {"storageClasses": [{"from": "fast", "to": "premium"}]},
        volumes=[
            {
                "name": "v",
                "ephemeral": {"volumeClaimTemplate": {"spec": {"storageClassName": "fast"}}},
            }
        ],
    ),
    "InvalidOverride": lambda: overridden(
        {"images": [{"from": "docker.io/busybox", "to": "east.example.com"}]}
    ),
    "MissingSecret": lambda: needing(volumes=[{"name": "v", "secret": {"secretName": "key"}}]),
    "MissingConfigMap": lambda: needing(volumes=[{"name": "v", "configMap": {"name": "data"}}]),
    "MissingService": lambda: bringing("Service/absent"),
    "MissingServiceAccount": lambda: needing(serviceAccountName="trainer"),
    "MissingPersistentVolumeClaim": lambda: needing(
        volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    ),
    "MissingAdapter": without_adapter,
    "SecretRefused": lambda: bringing("Secret/key", "kubernetes.io/service-account-token"),
    "SecretUnreadable": unreadable_secret,
    "NameInUse": lambda: prepared(lambda east: east.create(JOBS, gpu_job("train", NAMESPACE, "x"))),
    "Refused": lambda: prepared(
        lambda east: failing(east, "create", "PodTemplate", api_error(403, "a policy denies it"))
    ),
    "NotPermitted": lambda: (
        Rig(TWO).submit().edit(JOBS, "train", **noted(**{names.CLUSTERS_ANNOTATION: "west"}))
    ),
    "Cordoned": lambda: racing_then(cordoned=True),
    "Draining": lambda: racing_then(draining=True),
    "Fenced": lambda: racing_then(fenced=True),
    "BeingRemoved": lambda: stopping(Rig(TWO).submit()).remove(CLUSTER, "east"),
    "DuplicateCluster": same_cluster_twice,
    "Unreachable": lambda: sick(Health.UNREACHABLE),
    "Unauthorized": lambda: sick(Health.UNAUTHORIZED),
    "BadKubeconfig": lambda: sick(Health.BAD_KUBECONFIG),
    "WrongCluster": lambda: sick(Health.WRONG_CLUSTER),
    "MissingRights": lambda: sick(Health.MISSING_RIGHTS),
    "WatchStalled": lambda: sick(Health.WATCH_STALLED),
    "NoWorker": lambda: without_workers().wait(5),
    "AwaitingAgent": lambda: racing_then(clusterUID=None),
    "AgentSilent": lambda: sick(Health.AGENT_SILENT),
    "NoRedisUser": lambda: sick(Health.NO_REDIS_USER),
    "UnknownVersion": lambda: sick(Health.UNKNOWN_VERSION),
    "BadOrder": too_large_an_order,
    "NamespaceNotAccepted": lambda: racing_then(namespaces=["other"]),
    "Won": running,
    "Lost": lambda: Rig(TWO).submit().run("west"),
    "Withdrawn": OF_THE_JOB["Deactivated"],
    "Stranded": lost,
}

TESTED_BELOW = {"NoDispatcher", "NotQueuedYet", "WaitingForPreemption"}
# In tests/unit/admission and tests/unit/dispatcher/controllers/test_dispatcher_guards.py.
TESTED_BELOW |= {"UnknownCluster", "AdmissionGated", "PodSecurity", "PodSecurityUnknown"}
TESTED_BELOW |= {"UnknownKind", "CompanionChanged", "PodsNotPlaced", "PodsEnlarged"}
# In tests/unit/kinds and tests/integration/jobs/test_operators.py.
TESTED_BELOW |= {"UnknownField", "CopyNotStopped"}
# In tests/unit/running.
TESTED_BELOW |= {"NodeLost", "PodDisrupted", "PodEvicted", "TooManyEvictions", "PoolInBackoff"}
TESTED_BELOW |= {"PodExceedsNode", "PodsRefused", "NoOperator", "NodeNotReady"}
TESTED_BELOW |= {"ContainerFailed", "Failing"}
# In tests/unit/dispatcher/core/strategies.
TESTED_BELOW |= {"AutoscalerBacklog", "Unresponsive"}
# In tests/unit/workers/capacity.
TESTED_BELOW |= {"RoomTaken"}
# In tests/unit/dispatcher/core/jobs.
TESTED_BELOW |= {"NoMatchingCluster", "NotPreferred", "BoundToCluster", "ClaimsElsewhere"}
TESTED_BELOW |= {"DrainScheduled"}
# In tests/unit/dispatcher/client/test_groups.py.
TESTED_BELOW |= {"GroupLimit", "GroupIncomplete", "GroupAbandoned"}
TESTED_BELOW |= {"WaitingForDependency", "DependencyFailed"}
# In tests/unit/dispatcher/store.
TESTED_BELOW |= {"WorkloadRemoved"}
# In tests/unit/dispatcher/core/workload/test_moves.py.
TESTED_BELOW |= {"MoveWaiting", "MoveFailed", "Serving"}


@pytest.mark.parametrize("code", OF_THE_JOB)
def test_a_cause_of_the_job(code):
    why = OF_THE_JOB[code]().why()
    assert why.code == code
    assert why.message


@pytest.mark.parametrize("code", OF_THE_LAST_ATTEMPT)
def test_a_cause_that_ends_an_attempt_at_once(code):
    assert OF_THE_LAST_ATTEMPT[code]().why().last_eviction.reason == code


@pytest.mark.parametrize("code", OF_A_CLUSTER)
def test_a_cause_on_one_cluster(code):
    lines = {line.name: line for line in OF_A_CLUSTER[code]().why().clusters}
    line = lines.get("twin", lines["east"])
    assert line.code == code
    assert line.message


def test_a_preemptor_names_its_victim():
    why = preempted().why("urgent")
    assert (why.code, "team/train" in why.message) == ("WaitingForPreemption", True)


def test_a_job_that_its_queue_has_not_answered_yet_says_so():
    assert Rig().submit("first").submit().why().code == "NotQueuedYet"


def test_an_outage_of_the_dispatcher_outranks_the_record_but_not_a_result():
    rig = running()
    assert rig.why(outage="No dispatcher is running.").code == "NoDispatcher"
    assert rig.finish().why(outage="No dispatcher is running.").code == "Succeeded"


def test_every_code_is_tested_and_documented():
    assert {*OF_THE_JOB, *OF_THE_LAST_ATTEMPT, *OF_A_CLUSTER, *TESTED_BELOW} == set(REMEDIES)
    page = (Path(__file__).parents[5] / "docs/reference/why.md").read_text()
    assert [code for code in REMEDIES if f"`{code}`" not in page] == []


def test_why_gives_a_deadline_for_an_update_only_until_it_is_applied():
    rig = ServiceRig().serve().roll("v2")
    assert rig.why().next_deadline.then == "its update is looked at again"
    assert rig.answer().why().next_deadline is None
