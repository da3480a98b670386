"""A pod's life: phases, restarts, init containers, sidecars, probes, hooks and deletion."""

import pytest

from harness import condition, pod, wait_until
from harness.pods import (
    IDLE,
    container,
    event,
    finish,
    is_over,
    is_ready,
    log,
    output,
    start,
    status_of,
    wait_for,
    waiting,
)

STRATEGIC = "application/strategic-merge-patch+json"
SHARED = {"volumes": [{"name": "v", "emptyDir": {}}]}
MOUNT = {"volumeMounts": [{"name": "v", "mountPath": "/v"}]}


def exec_probe(script, **fields):
    return {"exec": {"command": ["sh", "-c", script]}, "periodSeconds": 1, "timeoutSeconds": 10, **fields}


def test_a_running_pod_reports_its_addresses_conditions_and_events(api):
    running = start(api)
    status = running["status"]
    assert status["phase"] == "Running" and status["podIP"].startswith("10.244.") and status["hostIP"]
    types = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
    assert [(c["type"], c["status"]) for c in status["conditions"]] == [(name, "True") for name in types]
    assert status_of(running)["started"] and status_of(running)["restartCount"] == 0
    assert event(api, "Started") == "Started container main"


def test_an_exit_code_and_a_termination_message_are_reported(api):
    over = finish(api, "printf why >/dev/termination-log; exit 3")
    ended = status_of(over)["state"]["terminated"]
    assert (over["status"]["phase"], ended["exitCode"], ended["reason"], ended["message"]) == (
        "Failed",
        3,
        "Error",
        "why",
    )
    assert condition(over, "Ready")["reason"] == "PodFailed"


def test_the_log_stands_in_for_a_missing_termination_message(api):
    over = finish(api, "echo broken; exit 1", container={"terminationMessagePolicy": "FallbackToLogsOnError"})
    assert status_of(over)["state"]["terminated"]["message"] == "broken\n"


def test_a_missing_command_is_a_start_error(api):
    ended = status_of(finish(api, "", container={"command": ["nonesuch"]}))["state"]["terminated"]
    assert (ended["reason"], ended["exitCode"]) == ("StartError", 128) and "nonesuch" in ended["message"]


def test_a_crashing_container_restarts_once_at_once_and_then_backs_off(api):
    api.create(pod(script="echo run >>/v/runs; wc -l </v/runs; exit 2", container=MOUNT, **SHARED))
    assert waiting(api, "CrashLoopBackOff")["message"].startswith(
        "back-off 10s restarting failed container=main pod=test_"
    )
    status = status_of(api.get("pods/test"))
    assert status["restartCount"] == 1 and status["lastState"]["terminated"]["exitCode"] == 2
    assert log(api, previous="true") == "2\n"


def test_init_containers_run_in_order_and_a_sidecar_does_not_keep_the_pod_alive(api):
    started = exec_probe("grep -q side /v/order")
    inits = [
        container("first", "echo first >>/v/order", **MOUNT),
        container("side", f"echo side >>/v/order; {IDLE}", restartPolicy="Always", startupProbe=started, **MOUNT),
        container("last", "echo last >>/v/order", **MOUNT),
    ]
    assert output(api, "cat /v/order", container=MOUNT, initContainers=inits, **SHARED) == "first\nside\nlast\n"


def test_a_failed_init_container_fails_a_pod_that_never_restarts(api):
    over = finish(api, "true", initContainers=[container("init", "exit 1")])
    assert over["status"]["phase"] == "Failed"
    assert status_of(over)["state"]["waiting"]["reason"] == "PodInitializing"
    assert condition(over, "Initialized")["message"] == "containers with incomplete status: [init]"


def test_deletion_runs_the_hook_then_signals_the_container_and_then_its_sidecar(api):
    def says(word):
        return f"trap 'echo {word} >>/v/order; cat /v/order; exit' TERM; touch /tmp/up; sleep 3600 & wait"

    up = {"readinessProbe": exec_probe("test -e /tmp/up"), **MOUNT}
    hook = {"lifecycle": {"preStop": {"exec": {"command": ["sh", "-c", "echo hook >>/v/order"]}}}}
    sidecar = container("side", says("side"), restartPolicy="Always", **up)
    start(api, says("main"), container=hook | up, initContainers=[sidecar], terminationGracePeriodSeconds=30, **SHARED)
    with api.open("GET", "pods/test/log", container="side", follow="true") as following:
        api.delete("pods/test")
        assert following.read() == b"hook\nmain\nside\n"
    wait_until(lambda: not api.exists("pods/test"))


def test_a_container_that_ignores_the_signal_is_killed_after_its_grace_period(api):
    start(api, "exec sleep 3600", metadata={"finalizers": ["example.com/keep"]})
    api.delete("pods/test")
    assert status_of(wait_for(api, is_over))["state"]["terminated"]["exitCode"] == 137
    api.patch("pods/test", {"metadata": {"finalizers": None}})


def test_a_failed_post_start_hook_kills_the_container(api):
    finish(api, IDLE, container={"lifecycle": {"postStart": {"exec": {"command": ["false"]}}}})
    assert event(api, "FailedPostStartHook") == "PostStartHook failed"


def test_a_pod_past_its_deadline_fails(api):
    assert finish(api, IDLE, activeDeadlineSeconds=1)["status"]["reason"] == "DeadlineExceeded"


def test_http_and_tcp_probes_find_named_ports_and_readiness_follows_them(api, kubectl):
    probes = {
        "ports": [{"name": "web", "containerPort": 8080}],
        "startupProbe": {"tcpSocket": {"port": "web"}, "periodSeconds": 1, "failureThreshold": 30},
        "readinessProbe": {"httpGet": {"port": "web", "path": "/ok"}, "periodSeconds": 1, "failureThreshold": 1},
    }
    start(api, f"touch /tmp/ok; httpd -p 8080 -h /tmp; {IDLE}", container=probes)
    kubectl("exec", "test", "--", "rm", "/tmp/ok")
    wait_for(api, lambda p: not is_ready(p))
    wait_until(lambda: "Readiness probe failed: HTTP probe failed with statuscode: 404" in kubectl("get", "events"))


def test_a_failing_liveness_probe_restarts_the_container(api):
    api.create(pod(script=IDLE, container={"livenessProbe": exec_probe("printf ill; false", failureThreshold=1)}))
    wait_for(api, lambda p: status_of(p)["restartCount"] >= 1)
    assert event(api, "Unhealthy") == "Liveness probe failed: ill"
    assert event(api, "Killing") == "Container main failed liveness probe, will be restarted"


def test_a_readiness_gate_holds_a_pod_back_until_its_condition_is_true(api):
    api.create(pod(script=IDLE, readinessGates=[{"conditionType": "example.com/gate"}]))
    wait_for(api, lambda p: condition(p, "Ready").get("reason") == "ReadinessGatesNotReady")
    api.patch(
        "pods/test/status", {"status": {"conditions": [{"type": "example.com/gate", "status": "True"}]}}, STRATEGIC
    )
    wait_for(api, is_ready)


def test_changing_the_image_restarts_the_container(api):
    start(api, container={"imagePullPolicy": "IfNotPresent"})
    api.patch("pods/test", {"spec": {"containers": [{"name": "main", "image": "busybox:latest"}]}}, STRATEGIC)
    replaced = wait_for(api, lambda p: status_of(p)["restartCount"] == 1 and is_ready(p))
    assert replaced["status"]["observedGeneration"] == 2


def test_an_ephemeral_container_sees_the_processes_of_its_target(api):
    start(api, "exec sleep 1234")
    debugger = container("debug", "ps", targetContainerName="main")
    api.patch("pods/test/ephemeralcontainers", {"spec": {"ephemeralContainers": [debugger]}}, STRATEGIC)
    wait_for(api, lambda p: status_of(p, "debug")["state"]["terminated"])
    assert "sleep 1234" in log(api, container="debug")


def test_the_node_rejects_a_pod_that_does_not_fit(api):
    node = api.list("nodes")[0]["metadata"]["name"]
    over = finish(api, "true", nodeName=node, container={"resources": {"requests": {"cpu": "9999"}}})
    assert over["status"]["reason"] == "OutOfcpu"
    assert over["status"]["message"].startswith(
        "Pod was rejected: Node didn't have enough resource: cpu, requested: 9999000"
    )


@pytest.mark.parametrize(
    ("image", "policy", "reason"),
    [("absent:1", "Never", "ErrImageNeverPull"), ("Not/Valid", "IfNotPresent", "InvalidImageName")],
)
def test_an_unusable_image_is_named_as_the_reason_for_waiting(api, image, policy, reason):
    api.create(pod(container={"image": image, "imagePullPolicy": policy}))
    assert image in waiting(api, reason)["message"]


@pytest.mark.coracle_only
def test_an_offline_cluster_backs_off_from_pulling_but_uses_what_was_loaded(api):
    api.create(pod("absent", container={"image": "absent:1"}))
    start(api, container={"imagePullPolicy": "Always"})
    assert "loaded with `coracle image load`" in event(api, "Pulled")
    assert "offline" in waiting(api, "ImagePullBackOff", name="absent")["message"]
