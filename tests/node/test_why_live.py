"""status, why and snapshot on a running cluster."""

import json
import subprocess
import tarfile

import pytest

from harness import obj, pod, wait_until


def deployment(name, replicas, script, **container):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": pod(name, script, container=container)["spec"]}
    return obj(
        "apps/v1",
        "Deployment",
        name,
        spec={"replicas": replicas, "selector": {"matchLabels": labels}, "template": template},
    )


@pytest.fixture
def inspect(coracle, cluster, namespace):
    return lambda *args: coracle.run(*args, "--kubeconfig", cluster.kubeconfig, "-n", namespace)


def causes(result):
    return sorted((finding["cause"], finding["object"]["kind"]) for finding in json.loads(result.stdout)["findings"])


def test_replicas_of_one_fault_are_one_finding_live_and_in_a_snapshot(api, inspect, tmp_path):
    api.create(deployment("crash", 3, "echo fatal: no database; exit 3"))
    api.create(pod("unconfigured", container={"envFrom": [{"configMapRef": {"name": "absent"}}]}))
    api.create(pod("huge", container={"resources": {"requests": {"cpu": "4000"}}}))
    expected = [("app-exits-with-error", "Pod"), ("insufficient-cpu", "Pod"), ("missing-configmap", "ConfigMap")]
    wait_until(
        lambda: causes(inspect("why", "-o", "json")) == expected and "fatal: no database" in inspect("why").stdout
    )
    for name in "snapshot.tar.gz", "snapshot.zip":
        assert inspect("snapshot", "-o", tmp_path / name).returncode == 0
        assert causes(inspect("why", tmp_path / name, "-o", "json")) == expected


def test_a_snapshot_has_no_secret_value_or_address(api, kubectl, inspect, tmp_path):
    api.create(obj("v1", "Secret", "login", stringData={"key": "hunter2-secret"}))
    env = [
        {"name": "A", "value": "literal-value"},
        {"name": "B", "valueFrom": {"secretKeyRef": {"name": "login", "key": "key"}}},
    ]
    kubectl(
        "apply",
        "-f",
        "-",
        stdin=pod(
            "talker", "echo got $A $B at $(hostname -i) via db.corp.example.com; sleep 999", container={"env": env}
        ),
    )
    wait_until(lambda: "hunter2" in kubectl.run("logs", "talker").stdout)
    address = wait_until(lambda: api.get("pods/talker")["status"]["podIP"])
    wait_until(lambda: inspect("status").returncode == 0)
    assert inspect("snapshot", "-o", tmp_path / "s.tar").returncode == 0
    content = (tmp_path / "s.tar").read_text()
    for private in "hunter2-secret", "aHVudGVyMi1zZWNyZXQ", "literal-value", address, "db.corp.example.com":
        assert private not in content
    with tarfile.open(tmp_path / "s.tar") as archive:
        (talker,) = json.load(archive.extractfile("snapshot/objects/pods.json"))["items"]
    assert f"got REDACTED REDACTED at {talker['status']['podIP']} via REDACTED-" in content


def test_waiting_ends_when_all_is_healthy(api, coracle, cluster, namespace, inspect):
    api.create(deployment("web", 1, "sleep 999", envFrom=[{"configMapRef": {"name": "late"}}]))
    timed_out = inspect("status", "--wait", "500ms")
    assert timed_out.returncode == 1 and "missing-configmap" in timed_out.stdout
    command = [coracle.program, "status", "--wait", "60s", "--kubeconfig", cluster.kubeconfig, "-n", namespace]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=coracle.env) as waiting:
        assert waiting.stdout.readline().split() == [
            "NAME",
            "VERSION",
            "AVAILABLE",
            "PROGRESSING",
            "DEGRADED",
            "SINCE",
            "MESSAGE",
        ]
        api.create(obj("v1", "ConfigMap", "late"))
        assert waiting.stdout.read().endswith(f"deployment/{namespace}/web is healthy\n")
    assert waiting.returncode == 0
    assert inspect("why").stdout.startswith("Nothing is wrong.")


def test_a_pod_that_an_operator_owns_is_waited_for(api, inspect):
    owner = api.create(obj("v1", "ConfigMap", "database"))  # any kind that is no workload
    reference = {"apiVersion": "v1", "kind": "ConfigMap", "name": "database", "uid": owner["metadata"]["uid"]}
    metadata = {"ownerReferences": [reference | {"controller": True}]}
    api.create(pod("instance", metadata=metadata, container={"envFrom": [{"configMapRef": {"name": "late"}}]}))
    waiting = inspect("status")
    assert waiting.returncode == 1 and "/instance " in waiting.stdout
    api.create(obj("v1", "ConfigMap", "late"))
    assert inspect("status", "--wait", "60s").returncode == 0
    assert "/instance " not in inspect("status").stdout


def test_an_ordinary_start_leaves_no_notes(api, kubectl, inspect):
    storage = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Mi"}}}
    api.create(obj("v1", "PersistentVolumeClaim", "data", spec=storage))
    wait_until(lambda: api.list("events", fieldSelector="reason=WaitForFirstConsumer"))
    container = {
        "startupProbe": {"exec": {"command": ["test", "-e", "/data/go"]}, "periodSeconds": 1, "failureThreshold": 99},
        "volumeMounts": [{"name": "data", "mountPath": "/data"}],
    }
    api.create(pod(container=container, volumes=[{"name": "data", "persistentVolumeClaim": {"claimName": "data"}}]))
    wait_until(lambda: api.list("events", fieldSelector="reason=Unhealthy"))
    kubectl("exec", "test", "--", "touch", "/data/go")
    assert inspect("status", "--wait", "60s").returncode == 0
    assert inspect("why").stdout == "Nothing is wrong.\n"


def test_a_failed_run_leaves_a_snapshot(coracle, busybox_image, tmp_path):
    (tmp_path / "pod.json").write_text(
        json.dumps(pod("huge", container={"resources": {"requests": {"memory": "1Ei"}}}))
    )
    options = "--offline", "-f", tmp_path / "pod.json", "--wait", "300ms", "--snapshot-on-failure", tmp_path / "s.tar"
    result = coracle.run("run", *options, "--", "echo", "ran")
    assert (result.returncode, result.stdout) == (1, "")
    assert "insufficient-memory" in result.stderr
    assert causes(coracle.run("why", tmp_path / "s.tar", "-o", "json")) == [("insufficient-memory", "Pod")]
