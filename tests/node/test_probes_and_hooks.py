"""The probes and hooks that need a server to answer them."""

import subprocess

import pytest

from harness import pod, wait_until
from harness.pods import IDLE, container, is_over, log, start, status_of, wait_for

GATEWAY = "10.240.0.1"  # where a command of `coracle shell` is, as pods see it


@pytest.fixture
def etcd(cluster, certificate, tmp_path):
    """A real server of gRPC health checks on port 7379, and of HTTPS on 7443."""
    command = [
        cluster.coracle.program, "shell", cluster.name, "--", "etcd", f"--data-dir={tmp_path}/etcd",
        f"--listen-client-urls=http://{GATEWAY}:7379,https://{GATEWAY}:7443", f"--advertise-client-urls=http://{GATEWAY}:7379",
        f"--cert-file={certificate.cert}", f"--key-file={certificate.key}", "--heartbeat-interval=10", "--election-timeout=50",
    ]  # fmt: skip
    with subprocess.Popen(command, env=cluster.coracle.env) as process:
        yield
        process.terminate()


@pytest.mark.coracle_only
def test_grpc_and_https_probes_pass_only_on_a_healthy_answer(api, etcd):
    relay = f"for port in 7379 7443; do nc -ll -p $port -e nc {GATEWAY} $port & done; {IDLE}"

    def probed(name, script=IDLE, **action):
        return container(name, script, readinessProbe={**action, "periodSeconds": 1, "timeoutSeconds": 10})

    containers = [
        probed("main", relay, grpc={"port": 7379}),
        probed("https", httpGet={"scheme": "HTTPS", "port": 7443, "path": "/version"}),
        probed("unknown", grpc={"port": 7379, "service": "absent"}),
    ]
    api.create(pod(containers=containers))
    wait_for(api, lambda p: status_of(p)["ready"] and status_of(p, "https")["ready"])
    wait_until(lambda: any("code = NotFound" in each["message"] for each in api.list("events")))
    assert not status_of(api.get("pods/test"), "unknown")["ready"]


def test_http_hooks_call_their_server_and_a_sleep_hook_delays_the_signal(api):
    server = start(api, "exec httpd -f -vv -p 8080 -h /etc 2>&1", "server")["status"]["podIP"]
    hooks = {when: {"httpGet": {"host": server, "port": 8080, "path": f"/{when}"}} for when in ("postStart", "preStop")}
    sleeper = container("sleeper", lifecycle={"preStop": {"sleep": {"seconds": 3000}}})
    start(api, containers=[container("main", lifecycle=hooks), sleeper], terminationGracePeriodSeconds=3600)
    wait_until(lambda: "url:/postStart" in log(api, "server"))
    assert "/preStop" not in log(api, "server")

    api.delete("pods/test")
    stopping = wait_for(api, lambda p: status_of(p)["state"]["terminated"])
    assert "url:/preStop" in log(api, "server") and "running" in status_of(stopping, "sleeper")["state"]
    api.delete("pods/test", gracePeriodSeconds=0)


def test_a_container_is_signalled_once_its_sleep_hook_is_over(api):
    script = "trap 'exit 7' TERM; touch /tmp/trapped; sleep 3600 & wait"
    fields = {"lifecycle": {"preStop": {"sleep": {"seconds": 1}}}}
    fields["readinessProbe"] = {"exec": {"command": ["test", "-e", "/tmp/trapped"]}, "timeoutSeconds": 10}
    start(
        api, script, metadata={"finalizers": ["example.com/keep"]}, container=fields, terminationGracePeriodSeconds=3600
    )
    api.delete("pods/test")
    assert status_of(wait_for(api, is_over))["state"]["terminated"]["exitCode"] == 7
    api.patch("pods/test", {"metadata": {"finalizers": None}})
