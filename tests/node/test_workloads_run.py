"""Controllers with real containers."""

import pytest

from harness import condition, obj, pod, wait_until
from harness.pods import is_ready, wait_for
from harness.workloads import names, pods_of, template, workload


def running(script, **container):
    return [{"name": "main", "image": "busybox:local", "command": ["sh", "-c", script], **container}]


def test_an_indexed_job_tells_each_pod_its_index(api, kubectl):
    pods = template("work", restartPolicy="Never")
    pods["spec"]["containers"] = running("echo $JOB_COMPLETION_INDEX $(hostname)")
    api.create(obj("batch/v1", "Job", "work", spec={"completionMode": "Indexed", "completions": 2, "template": pods}))
    wait_until(lambda: condition(api.get("jobs/work"), "Complete"))
    assert sorted(kubectl("logs", "-l", "app=work").splitlines()) == ["0 work-0", "1 work-1"]


@pytest.mark.coracle_only
def test_a_stateful_pod_finds_its_data_again(api, kubectl):
    request = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    containers = running(
        "echo start >>/data/log; cat /data/log; sleep 600", volumeMounts=[{"name": "data", "mountPath": "/data"}]
    )
    api.create(
        workload(
            "StatefulSet",
            "db",
            {"schedulerName": "default-scheduler", "containers": containers},
            volumeClaimTemplates=[{"metadata": {"name": "data"}, "spec": request}],
        )
    )
    wait_until(lambda: kubectl.run("logs", "db-0").stdout == "start\n")
    api.delete("pods/db-0")
    wait_until(lambda: kubectl.run("logs", "db-0").stdout == "start\nstart\n")


def test_a_paused_deployment_holds_a_change_that_can_then_be_undone(api, kubectl):
    def serves(version):
        wait_until(
            lambda: (
                [p["spec"]["containers"][0]["env"][0]["value"] for p in api.list("pods") if is_ready(p)] == [version]
            )
        )

    api.create(workload("Deployment", "web", {"schedulerName": "default-scheduler"}))
    serves("1")
    api.patch("deployments/web", {"spec": {"paused": True, "template": template("web", "2")}})
    wait_until(lambda: condition(api.get("deployments/web"), "Progressing")["reason"] == "DeploymentPaused")
    assert len(api.list("replicasets")) == 1
    api.patch("deployments/web", {"spec": {"paused": False}})
    serves("2")
    kubectl("rollout", "undo", "deployment/web")
    serves("1")
    assert len(api.list("replicasets")) == 2


def test_a_job_past_its_deadline_fails_and_loses_its_pod(api):
    spec = {"activeDeadlineSeconds": 1, "template": template("work", restartPolicy="Never")}
    api.create(obj("batch/v1", "Job", "work", spec=spec))
    assert wait_until(lambda: condition(api.get("jobs/work"), "Failed"))["reason"] == "DeadlineExceeded"
    wait_until(lambda: not api.list("pods"))


def test_a_gated_pod_runs_once_its_gates_are_gone(api):
    api.create(pod(schedulingGates=[{"name": "example.com/gate"}]))
    api.create(pod("later"))
    wait_for(api, is_ready, "later")
    assert condition(api.get("pods/test"), "PodScheduled")["reason"] == "SchedulingGated"
    api.patch("pods/test", {"spec": {"schedulingGates": None}})
    wait_for(api, is_ready)


def test_a_drain_moves_pods_only_as_their_budget_allows(new_cluster):
    cluster = new_cluster(nodes=2)
    api = cluster.api.but(namespace="default")
    api.create(workload("Deployment", "web", {"schedulerName": "default-scheduler"}))
    budget = {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}
    api.create(obj("policy/v1", "PodDisruptionBudget", "web", spec=budget))
    wait_until(lambda: api.get("poddisruptionbudgets/web")["status"]["currentHealthy"] == 1)
    (name,) = names(pods_of(api, 1))
    node = api.get(f"pods/{name}")["spec"]["nodeName"]
    refused = api.request("POST", f"pods/{name}/eviction", obj("policy/v1", "Eviction", name))
    assert refused.status == 429 and "disruption budget" in refused.message

    api.patch(f"nodes/{node}", {"spec": {"unschedulable": True}})
    api.patch("deployments/web", {"spec": {"replicas": 2}})
    wait_until(lambda: api.get("poddisruptionbudgets/web")["status"]["disruptionsAllowed"] == 1)
    assert f"pod/{name} evicted" in cluster.kubectl("drain", node)
    wait_until(lambda: [is_ready(p) and p["spec"]["nodeName"] != node for p in api.list("pods")] == [True, True])
