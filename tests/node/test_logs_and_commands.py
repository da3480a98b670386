"""Logs, exec, attach and metrics of real containers."""

import http.client
import re
import subprocess
import sys

import pytest

from harness import pod, wait_until
from harness.cluster import run
from harness.pods import IDLE, finish, is_over, log, start, status_of, wait_for, waiting


def test_logs_honour_their_options(api):
    finish(api, "seq 3; head -c 20000 /dev/zero | tr '\\0' x; echo; echo last")
    assert log(api) == "1\n2\n3\n" + "x" * 20000 + "\nlast\n"
    assert log(api, tailLines=1) == "last\n" and log(api, tailLines=0) == "" and log(api, limitBytes=3) == "1\n2"
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT[\d:]{8}\.\d{9}Z last\n", log(api, tailLines=1, timestamps="true"))
    assert log(api, sinceTime="2200-01-01T00:00:00Z") == "" and log(api, sinceSeconds=600).startswith("1\n")
    assert "previous terminated container" in api.request("GET", "pods/test/log", previous="true").message


def test_the_log_of_a_container_that_has_not_started_says_why(api):
    api.create(pod(container={"image": "absent:1", "imagePullPolicy": "Never"}))
    waiting(api, "ErrImageNeverPull")
    response = api.request("GET", "pods/test/log")
    assert (response.status, response.message) == (
        400,
        'container "main" in pod "test" is waiting to start: ErrImageNeverPull',
    )


@pytest.mark.coracle_only
def test_a_full_log_is_replaced_and_a_follower_misses_nothing(api, kubectl):
    start(api, "echo go; until [ -e /tmp/go ]; do usleep 10000; done; seq 300000", restartPolicy="Never")
    with api.open("GET", "pods/test/log", follow="true") as following:
        assert following.readline() == b"go\n"
        kubectl.run("exec", "test", "--", "touch", "/tmp/go")
        assert following.read().split() == [str(n).encode() for n in range(1, 300001)]
    assert not log(api).startswith("go")


@pytest.mark.parametrize("websockets", ["true", "false"])
def test_exec_carries_streams_and_the_exit_code(api, kubectl, websockets, monkeypatch):
    monkeypatch.setenv("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", websockets)
    start(api, securityContext={"runAsUser": 7}, container={"env": [{"name": "A", "value": "b"}]})
    result = kubectl.run(
        "exec", "-i", "test", "--", "sh", "-c", "wc -c; id -u; echo $A >&2; exit 4", stdin="x" * 300000
    )
    assert (result.returncode, result.stdout, result.stderr.splitlines()[0]) == (4, "300000\n7\n", "b")


def test_exec_gives_a_terminal(api, kubectl):
    start(api)
    on_terminal = "import os, pty, sys; sys.exit(os.waitstatus_to_exitcode(pty.spawn(sys.argv[1:])))"
    command = [*kubectl.command, "exec", "-it", "test", "--", "sh", "-c", "tty; exit 5"]
    result = run(sys.executable, "-c", on_terminal, *command, check=False)
    assert "/dev/pts/" in result.stdout and result.returncode == 5


def test_attach_feeds_a_container_and_ends_its_input(api, kubectl):
    start(api, "tr a-z A-Z", restartPolicy="Never", container={"stdin": True, "stdinOnce": True})
    assert kubectl("attach", "-qi", "test", stdin="hello\n") == "HELLO\n"
    assert status_of(wait_for(api, is_over))["state"]["terminated"]["exitCode"] == 0


def test_port_forward_reaches_the_loopback_of_a_pod(api, kubectl):
    start(api, f"echo hi >/tmp/f; httpd -p 127.0.0.1:80 -h /tmp; echo up; {IDLE}")
    wait_until(lambda: log(api))
    with subprocess.Popen(
        [*kubectl.command, "port-forward", "test", ":80"], stdout=subprocess.PIPE, text=True
    ) as forward:
        try:
            connection = http.client.HTTPConnection(forward.stdout.readline().split()[2], timeout=30)
            connection.request("GET", "/f")
            assert connection.getresponse().read() == b"hi\n"
        finally:
            forward.terminate()


@pytest.mark.coracle_only
def test_top_shows_what_a_pod_uses(api, kubectl):
    start(api, "while :; do :; done", container={"resources": {"limits": {"cpu": "100m"}, "requests": {"cpu": "10m"}}})
    name, cpu, memory = kubectl("top", "pod", "--no-headers").split()
    assert name == "test" and 0 < int(cpu.removesuffix("m")) <= 150 and memory.endswith("Mi")
    assert kubectl("top", "node", "--no-headers").startswith("node-1")
    assert 'container_memory_working_set_bytes{container="main"' in kubectl(
        "get", "--raw", "/api/v1/nodes/node-1/proxy/metrics/resource"
    )
