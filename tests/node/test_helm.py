"""Helm 4 manages the chart in chart/, with server-side apply, hooks and its own waiting."""

import json
import os
from pathlib import Path

import pytest

from harness import wait_until
from harness.cluster import run

CHART = Path(__file__).with_name("chart")


@pytest.fixture
def helm(cluster, namespace, tmp_path):
    homes = {f"HELM_{name}_HOME": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}
    env = os.environ | homes | {"KUBECONFIG": str(cluster.kubeconfig), "KUBECACHEDIR": str(tmp_path)}
    return lambda *args: run("helm", f"--namespace={namespace}", *args, env=env).stdout


def test_helm_installs_upgrades_rolls_back_and_uninstalls(api, kubectl, helm):
    def greeting():
        return kubectl.run("exec", "deployment/greeter", "--", "sh", "-c", "echo -n $GREETING").stdout

    helm("install", "demo", CHART, "--wait")
    assert greeting() == "hello"

    helm("upgrade", "demo", CHART, "--wait", "--set=greeting=ahoy,service=true")
    wait_until(lambda: greeting() == "ahoy")
    assert api.exists("services/greeter")
    assert kubectl("logs", "job/migrate") == "to revision 2\n"

    helm("rollback", "demo", "1", "--wait")
    wait_until(lambda: greeting() == "hello")
    assert not api.exists("services/greeter")
    history = json.loads(helm("history", "demo", "--output=json"))
    assert [revision["status"] for revision in history] == ["superseded", "superseded", "deployed"]

    helm("uninstall", "demo", "--wait")
    assert not api.exists("deployments/greeter")
    assert not api.list("secrets", labelSelector="owner=helm")
    wait_until(lambda: not api.list("pods", labelSelector="app=greeter"))
