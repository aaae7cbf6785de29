"""The pods that Spark would make of a SparkApplication's fields and its sparkConf."""

import re
from typing import Any

from cluster_adapters.kinds.base import InvalidJobError
from cluster_adapters.kube.objects import Obj, annotations_of, labels_of

_LEAST_OVERHEAD_MIB = 384
_SIZE = re.compile(r"([0-9]{1,15})(?:([kmgtp])i?b?|(b))?")
_SAME_AS_IN_A_POD = (
    "affinity",
    "schedulerName",
    "priorityClassName",
    "terminationGracePeriodSeconds",
    "hostNetwork",
)


def static_executors(spec: Obj) -> int:
    return int(_setting(spec, "executor.instances", "spark.executor.instances", 1))


def dynamic_allocation(spec: Obj) -> tuple[int, int] | None:
    """How many executors there are at first and at most, if their number follows the load."""

    def setting(name: str, default: object) -> Any:
        return _setting(
            spec, f"dynamicAllocation.{name}", f"spark.dynamicAllocation.{name}", default
        )

    in_conf = (spec.get("sparkConf") or {}).get("spark.dynamicAllocation.enabled", "")
    if in_conf.lower() != "true" and setting("enabled", False) is not True:
        return None
    most = setting("maxExecutors", None)
    if most is None:
        raise InvalidJobError(
            "spec.dynamicAllocation.maxExecutors is not set, so its quota cannot be known. Set it."
        )
    instances = _setting(spec, "executor.instances", "spark.executor.instances", 0)
    first = max(map(int, (setting("initialExecutors", 0), setting("minExecutors", 0), instances)))
    return min(first, int(most)), int(most)


def role_template(spec: Obj, name: str) -> Obj:
    role = spec.get(name) or {}
    template = role.get("template") or {}
    pod = dict(template.get("spec") or {})
    own, *others = pod.get("containers") or [{}]
    pod["containers"] = [_main_container(spec, name, own), *others, *(role.get("sidecars") or [])]
    pod |= {field: role[field] for field in _SAME_AS_IN_A_POD if field in role}
    for field in ("initContainers", "tolerations"):
        pod[field] = [*(pod.get(field) or []), *(role.get(field) or [])]
    selectors = (holder.get("nodeSelector") or {} for holder in (pod, spec, role))
    pod["nodeSelector"] = {key: value for each in selectors for key, value in each.items()}
    pod["serviceAccountName"] = role.get("serviceAccount") or pod.get("serviceAccountName")
    pod["imagePullSecrets"] = [{"name": secret} for secret in spec.get("imagePullSecrets") or []]
    pod["volumes"] = [*(pod.get("volumes") or []), *_volumes(spec, role)]
    metadata = {
        "labels": labels_of(template) | (role.get("labels") or {}),
        "annotations": annotations_of(template) | (role.get("annotations") or {}),
    }
    return {"metadata": metadata, "spec": {key: value for key, value in pod.items() if value}}


def _main_container(spec: Obj, name: str, own: Obj) -> Obj:
    role = spec.get(name) or {}
    cores = _setting(spec, f"{name}.cores", f"spark.{name}.cores", 1)
    cpu = _setting(spec, f"{name}.coreRequest", f"spark.kubernetes.{name}.request.cores", cores)
    gpu = role.get("gpu") or {}
    gpus = {gpu["name"]: str(gpu["quantity"])} if gpu.get("quantity") else {}
    given = own.get("resources") or {}
    extended = {key: value for key, value in (given.get("limits") or {}).items() if "/" in key}
    requests = {"cpu": str(cpu), "memory": f"{_memory(spec, name)}Mi"}
    resources = {"requests": (given.get("requests") or {}) | requests, "limits": extended | gpus}
    container = own | {
        "name": f"spark-kubernetes-{name}",
        "image": role.get("image") or spec.get("image") or "spark",
        "resources": resources,
    }
    return container | {field: role[field] for field in ("env", "envFrom") if role.get(field)}


def _memory(spec: Obj, name: str) -> int:
    conf = spec.get("sparkConf") or {}
    heap = _mebibytes(_setting(spec, f"{name}.memory", f"spark.{name}.memory", "1g"), name)
    overhead = _setting(spec, f"{name}.memoryOverhead", f"spark.{name}.memoryOverhead", None)
    if overhead is None:
        usual = 0.4 if spec.get("type") in ("Python", "R") else 0.1
        shared = _setting(
            spec, "memoryOverheadFactor", "spark.kubernetes.memoryOverheadFactor", usual
        )
        factor = float(conf.get(f"spark.{name}.memoryOverheadFactor", shared))
        overhead = max(int(heap * factor), _LEAST_OVERHEAD_MIB)
    total = heap + _mebibytes(overhead, name)
    if name == "executor" and spec.get("type") == "Python":
        total += _mebibytes(conf.get("spark.executor.pyspark.memory", 0), name)
    if name == "executor" and conf.get("spark.memory.offHeap.enabled") == "true":
        total += _mebibytes(conf.get("spark.memory.offHeap.size", 0), name, bare="b")
    return total


def _mebibytes(value: object, role: str, bare: str = "m") -> int:
    """As the JVM reads a size: 512m is 512 MiB, not the half byte that Kubernetes would see."""
    match = _SIZE.fullmatch(str(value).strip().lower())
    if match is None:
        raise InvalidJobError(
            f"spec.{role} has the memory size {str(value)[:20]!r}. Write it like 512m or 4g."
        )
    size: int = int(match[1]) * 1024 ** "bkmgtp".index(match[2] or match[3] or bare)
    return size // 2**20


def _volumes(spec: Obj, role: Obj) -> list[Obj]:
    mounted = {mount["name"] for mount in role.get("volumeMounts") or []}
    config_maps = [entry["name"] for entry in role.get("configMaps") or []]
    config_maps += filter(None, (spec.get("sparkConfigMap"), spec.get("hadoopConfigMap")))
    secrets = [entry["name"] for entry in role.get("secrets") or []]
    secrets += [entry["name"] for entry in (role.get("envSecretKeyRefs") or {}).values()]
    sources: list[Obj] = [{"configMap": {"name": name}} for name in config_maps]
    sources += [{"secret": {"secretName": name}} for name in secrets]
    return [
        *(volume for volume in spec.get("volumes") or [] if volume["name"] in mounted),
        *({"name": f"spark-added-{index}"} | source for index, source in enumerate(sources)),
    ]


def _setting(spec: Obj, path: str, conf_key: str, default: object) -> Any:
    """The operator passes its fields to Spark after sparkConf, so they win."""
    section, _, field = path.rpartition(".")
    value = ((spec.get(section) or {}) if section else spec).get(field)
    return (spec.get("sparkConf") or {}).get(conf_key, default) if value is None else value
