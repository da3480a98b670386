"""Kubernetes' own scheduler and controllers against our API server and nodes."""

import os
import subprocess
from pathlib import Path

import pytest

from harness import obj, pod, wait_until
from harness.network import SERVE, fetch, service

UPSTREAM = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "coracle-upstream/bin"


@pytest.mark.skipif(not (UPSTREAM / "kube-scheduler").exists(), reason="run tools/setup upstream")
@pytest.mark.timeout(300)
def test_the_real_scheduler_and_controllers_run_a_deployment(new_cluster, request):
    cluster = new_cluster("--disable", "controllers,scheduler", nodes=2)
    api = cluster.api
    template = pod("web", SERVE, {"labels": {"app": "web"}}, {"ports": [{"name": "web", "containerPort": 8080}]})
    spec = {"replicas": 2, "selector": {"matchLabels": {"app": "web"}}}
    api.create(
        obj("apps/v1", "Deployment", "web", spec=spec | {"template": {k: template[k] for k in ("metadata", "spec")}})
    )
    api.create(service("web", {"app": "web"}))

    def start(name):
        process = subprocess.Popen([UPSTREAM / name, f"--kubeconfig={cluster.kubeconfig}", "--secure-port=0"])
        request.addfinalizer(process.wait)
        request.addfinalizer(process.kill)

    assert api.list("replicasets") == []
    start("kube-controller-manager")
    wait_until(lambda: len(api.list("pods")) == 2, timeout=120)
    assert not any(item["spec"].get("nodeName") for item in api.list("pods"))
    start("kube-scheduler")
    wait_until(lambda: api.get("deployments/web")["status"]["readyReplicas"] == 2, timeout=120)
    names = {item["metadata"]["name"] for item in api.list("pods")}
    wait_until(lambda: fetch(cluster.kubectl, min(names), "web", times=8) == names)
    api.delete("deployments/web")
    wait_until(lambda: api.list("pods") == [], timeout=60)
