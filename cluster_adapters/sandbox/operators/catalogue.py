"""Every simulated operator, and a minimal CRD for each."""

from cluster_adapters.kube.objects import Obj
from cluster_adapters.kube.resources import CRDS, Resource
from cluster_adapters.sandbox.operators.jobset import JOBSET
from cluster_adapters.sandbox.operators.mpi import MPI
from cluster_adapters.sandbox.operators.ray_cluster import RAY_CLUSTER
from cluster_adapters.sandbox.operators.ray_job import RAY_JOB
from cluster_adapters.sandbox.operators.spark import SPARK
from cluster_adapters.sandbox.operators.training import JAX, PYTORCH, TENSORFLOW, XGBOOST
from cluster_adapters.sandbox.operators.volcano import VOLCANO

OPERATORS = (JOBSET, PYTORCH, TENSORFLOW, XGBOOST, JAX, MPI, RAY_CLUSTER, RAY_JOB, SPARK, VOLCANO)

_SHORT_NAMES = {SPARK.resource: ["sparkapp"], VOLCANO.resource: ["vcjob", "vj"]}


def _minimal_crd(resource: Resource) -> Obj:
    anything = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    schema = {"type": "object", "properties": {"spec": anything, "status": anything}}
    version = {
        "name": resource.version,
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": schema},
    }
    return {
        "apiVersion": CRDS.api_version,
        "kind": CRDS.kind,
        "metadata": {
            "name": resource.full_name,
            # The API server wants this annotation on every CRD in a *.k8s.io group.
            "annotations": {"api-approved.kubernetes.io": "unapproved, a stand-in for the sandbox"},
        },
        "spec": {
            "group": resource.group,
            "scope": "Namespaced",
            "names": {
                "kind": resource.kind,
                "plural": resource.plural,
                "shortNames": _SHORT_NAMES.get(resource, []),
            },
            "versions": [version],
        },
    }


MINIMAL_CRDS = tuple(_minimal_crd(operator.resource) for operator in OPERATORS)
