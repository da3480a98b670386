"""CloudNativePG under a role without EndpointSlices: it dies every two minutes, and coracle says why at once."""

import json
from datetime import datetime

import pytest

from harness import wait_until
from harness.operators import eventually, inspect

PROJECTS = ["cloudnative-pg"]


@pytest.fixture(scope="module")
def operator(cluster):
    """The operator's pod, started anew after the rule has gone."""
    role = cluster.api.get("clusterroles/cnpg-manager")
    role["rules"] = [rule for rule in role["rules"] if rule["resources"] != ["endpointslices"]]
    cluster.api.update(role)
    system = cluster.api.but(namespace="cnpg-system")
    cluster.kubectl("delete", "pods", "--all", "--namespace=cnpg-system")
    name = eventually(lambda: system.list("pods")[0]["metadata"]["name"])
    return system.get(f"pods/{name}")


def test_describe_shows_the_refusal_before_the_first_exit(cluster, operator):
    def refusal():
        lines = cluster.kubectl("describe", "pod", operator["metadata"]["name"], "--namespace=cnpg-system").splitlines()
        return [line for line in lines if 'cannot list resource "endpointslices"' in line][0]

    assert wait_until(refusal, 100).split()[:2] == ["Warning", "Forbidden"]
    assert cluster.api.get(operator)["status"]["containerStatuses"][0]["restartCount"] == 0


def test_it_exits_1_after_two_minutes_and_why_names_the_rule(cluster, operator):
    def backing_off():
        status = cluster.api.get(operator)["status"]["containerStatuses"][0]
        return status["state"]["waiting"]["reason"] == "CrashLoopBackOff" and status["lastState"]["terminated"]

    last = eventually(backing_off)
    lived = datetime.fromisoformat(last["finishedAt"]) - datetime.fromisoformat(last["startedAt"])
    assert last["exitCode"] == 1
    assert lived.total_seconds() >= 120  # controller-runtime's time limit for filling its caches

    why = inspect(cluster, "why", "-o", "json")
    [finding] = json.loads(why.stdout)["findings"]
    assert (why.returncode, finding["cause"]) == (1, "rbac-denied")
    assert "endpointslices" in finding["fix"]
