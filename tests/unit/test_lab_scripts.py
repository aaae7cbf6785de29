"""The labs' commands need GPUs, so only their syntax and their wiring can be checked here."""

import re
import subprocess
from pathlib import Path

import pytest
import yaml

LABS = Path(__file__).parents[2] / "examples" / "labs"


def objects(lab, kind):
    return [obj for obj in yaml.safe_load_all((LABS / lab).read_text()) if obj["kind"] == kind]


def check_shell(script):
    subprocess.run(["sh", "-n"], input=script, text=True, check=True)


@pytest.mark.parametrize("lab", ["1-verify-node.yaml", "2-two-nodes.yaml"])
def test_the_scripts_that_a_lab_runs_are_mounted_and_well_formed(lab):
    (scripts,), (job,) = objects(lab, "ConfigMap"), objects(lab, "Job")
    pod = job["spec"]["template"]["spec"]
    assert {"name": "lab", "configMap": {"name": scripts["metadata"]["name"]}} in pod["volumes"]
    shell = scripts["data"][pod["containers"][0]["command"][-1].removeprefix("/lab/")]
    check_shell(shell)
    (program,) = re.findall(r"/lab/(\S+)", shell)
    compile(scripts["data"][program], program, "exec")


def test_the_rendezvous_address_is_the_first_pods_name_in_the_service():
    (service,), (scripts,), (job,) = (
        objects("2-two-nodes.yaml", kind) for kind in ("Service", "ConfigMap", "Job")
    )
    template, domain = job["spec"]["template"], service["metadata"]["name"]
    assert template["spec"]["subdomain"] == domain
    assert service["spec"]["selector"].items() <= template["metadata"]["labels"].items()
    assert f"--master-addr {job['metadata']['name']}-0.{domain} " in scripts["data"]["run.sh"]


def test_the_contenders_commands_are_well_formed():
    jobs = objects("3-contention.yaml", "Job")
    assert len(jobs) == 3
    for job in jobs:
        check_shell(job["spec"]["template"]["spec"]["containers"][0]["command"][-1])
