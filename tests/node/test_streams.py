"""Exec, attach, cp, port-forward, logs and proxies, over each protocol that clients use."""

import base64
import collections
import concurrent.futures
import contextlib
import fcntl
import json
import os
import random
import re
import struct
import subprocess
import termios
import urllib.request

import pytest

from harness import condition, obj, pod, wait_until
from harness.websocket import WebSocket

WEB = """
mkdir -p /tmp/www/dir; cd /tmp/www; echo hello > plain.txt; head -c 3000000 /dev/zero > big
echo '<a href="/plain.txt">a</a><a href="http://elsewhere/x">b</a><img src="near">' > index.html
echo started; exec httpd -f -p 8080
"""


def start(api, thing):
    api.create(thing)
    wait_until(lambda: condition(api.get(thing), "Ready").get("status") == "True")


@pytest.fixture
def web(api):
    """The pod `web`, which serves a few files on port 8080."""
    start(api, pod("web", WEB, {"labels": {"app": "web"}}, {"ports": [{"containerPort": 8080}]}))
    wait_until(lambda: api.request("GET", "pods/web/proxy/plain.txt").status == 200)


@pytest.fixture(params=["websocket", "spdy"])
def protocol(request, monkeypatch):
    for variable in ("KUBECTL_REMOTE_COMMAND_WEBSOCKETS", "KUBECTL_PORT_FORWARD_WEBSOCKETS"):
        monkeypatch.setenv(variable, str(request.param == "websocket").lower())


def test_exec_carries_three_streams_and_the_exit_code(web, kubectl, protocol):
    result = kubectl.run("exec", "-i", "web", "--", "sh", "-c", "cat; echo 'a&b=c' >&2; exit 7", stdin="typed")
    assert (result.returncode, result.stdout) == (7, "typed")
    assert result.stderr == "a&b=c\ncommand terminated with exit code 7\n"
    missing = kubectl.run("exec", "web", "--", "no-such-program")
    assert missing.returncode != 0
    assert "no-such-program" in missing.stderr


def test_exec_gives_a_terminal_of_the_clients_size(web, kubectl, protocol):
    ours, theirs = os.openpty()
    fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", 31, 97, 0, 0))
    script = 'until [ "$(stty size)" = "31 97" ]; do usleep 10000; done; exit 5'
    command = [*kubectl.command, "exec", "-it", "web", "--", "sh", "-c", script]
    status = subprocess.run(command, stdin=theirs, stdout=theirs, timeout=30, check=False).returncode
    os.close(ours)
    os.close(theirs)
    assert status == 5


def test_cp_brings_a_large_file_back_unchanged(web, kubectl, protocol, tmp_path):
    content = random.Random(1).randbytes(5_000_000)
    (tmp_path / "there").write_bytes(content)
    kubectl("cp", tmp_path / "there", "web:/tmp/copy")
    kubectl("cp", "web:/tmp/copy", tmp_path / "back")
    assert (tmp_path / "back").read_bytes() == content


def test_attach_talks_to_the_running_process(api, kubectl, protocol):
    script = 'read line; echo "got $line"; sleep 0.2'
    start(api, pod("echo", script, container={"stdin": True}, restartPolicy="Never"))
    with subprocess.Popen(
        [*kubectl.command, "attach", "-qi", "echo"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as attach:
        print("this", file=attach.stdin, flush=True)
        assert attach.stdout.readline() == "got this\n"


def test_port_forward_carries_connections_side_by_side(web, kubectl, protocol):
    with contextlib.ExitStack() as stack:
        command = [*kubectl.command, "port-forward", "--address=127.0.0.1", "web", ":8080"]
        forwarder = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
        stack.callback(forwarder.terminate)
        port = re.search(r":(\d+) ->", forwarder.stdout.readline())[1]
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

        def size(_):
            with direct.open(f"http://127.0.0.1:{port}/big", timeout=30) as response:
                return len(response.read())

        assert list(stack.enter_context(concurrent.futures.ThreadPoolExecutor(4)).map(size, range(4))) == [3000000] * 4


def test_plain_websocket_clients_get_exec_logs_and_ports(web, api):
    channels = collections.defaultdict(bytes)
    command = ["sh", "-c", "echo out; exit 3"]
    with WebSocket(api, "pods/web/exec", "v4.base64.channel.k8s.io", command=command, stdout="true") as socket:
        for message in socket.messages():
            channels[int(message[:1])] += base64.b64decode(message[1:])
    assert channels[1] == b"out\n"
    assert json.loads(channels[3])["details"]["causes"] == [{"reason": "ExitCode", "message": "3"}]

    with WebSocket(api, "pods/web/log", "binary.k8s.io") as socket:
        assert b"".join(socket.messages()) == b"started\n"

    with WebSocket(api, "pods/web/portforward", "v4.channel.k8s.io", ports=8080) as socket:
        socket.send(b"\0GET /plain.txt HTTP/1.0\r\n\r\n")
        data = b"".join(message[1:] for message in socket.messages() if message[0] == 0)
    assert data.startswith(struct.pack("<H", 8080) + b"HTTP/1.")
    assert data.endswith(b"hello\n")


def test_the_proxy_reaches_pods_services_and_nodes(web, api):
    api.create(
        obj(
            "v1",
            "Service",
            "web",
            spec={"selector": {"app": "web"}, "ports": [{"name": "http", "port": 80, "targetPort": 8080}]},
        )
    )
    for name in ("services/web:http", "services/http:web:80", "pods/web:8080"):
        wait_until(lambda name=name: api.request("GET", f"{name}/proxy/plain.txt").body == b"hello\n")

    root = api.path("pods/web/proxy")
    page = f'<a href="{root}/plain.txt">a</a><a href="http://elsewhere/x">b</a><img src="near">\n'
    assert api.request("GET", f"{root}/").body.decode() == page
    assert api.request("GET", root).headers["Location"] == f"{root}/"
    assert api.request("GET", f"{root}/dir").headers["Location"] == f"{root}/dir/"
    assert "connection refused" in api.request("GET", "pods/web:81/proxy/").message
    assert api.request("GET", f"nodes/{api.get('pods/web')['spec']['nodeName']}/proxy/healthz").body == b"ok"


def test_the_log_of_a_waiting_container_is_refused_with_the_reason(api):
    api.create(pod("stuck", container={"image": "absent:local", "imagePullPolicy": "Never"}))
    wait_until(
        lambda: (
            api.get("pods/stuck")["status"]["containerStatuses"][0]["state"]["waiting"]["reason"] == "ErrImageNeverPull"
        )
    )
    refusal = api.request("GET", "pods/stuck/log")
    assert refusal.status == 400
    assert refusal.message.startswith('container "main" in pod "stuck" is waiting to start')


def test_a_client_that_vanishes_takes_its_command_along(web, api, kubectl):
    with WebSocket(api, "pods/web/exec", "v5.channel.k8s.io", command=["yes", "flood"], stdout="true") as socket:
        assert any(b"flood" in message for message in socket.messages())
    wait_until(lambda: "flood" not in kubectl("exec", "web", "--", "ps"))
