"""Controllers with real containers."""

import pytest

from harness import condition, obj, wait_until
from harness.workloads import template, workload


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
