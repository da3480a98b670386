"""Machines that join a cluster, and clusters in etcd."""

import json
import socket
import subprocess
import urllib.request

import pytest

from harness import obj, pod, wait_until
from harness.cluster import run
from harness.network import fetch, service, web_pods
from harness.pki import Certificate


@pytest.fixture
def pair(lan, busybox_image):
    """A server with a node, and a worker."""
    server, worker = lan.machine(), lan.machine()
    for machine in server, worker:
        machine("image", "load", busybox_image)
    server.serve()
    worker.join(server)
    return server, worker


def test_pods_services_and_streams_cross_machines(pair):
    server, worker = pair
    cluster = server.cluster()
    api, kubectl = cluster.api, cluster.kubectl
    web_pods(api, "near", nodeName="node-1")
    [far] = web_pods(api, "far", nodeName="m2")
    for name in "near", "far":
        api.create(service(name, {"name": name}))
    wait_until(lambda: (fetch(kubectl, "near", "far"), fetch(kubectl, "far", "near")) == ({"far"}, {"near"}))
    assert server("shell", "--", "busybox", "wget", "-qO-", f"{far}:8080") == "far\n"
    kubectl("exec", "near", "--", "sh", "-c", "head -c 1000000 /dev/zero >/var/www/big")
    assert kubectl("exec", "far", "--", "sh", "-c", "wget -qO- near/big | wc -c") == "1000000\n"
    assert json.loads(kubectl("get", "--raw", "/api/v1/nodes/m2/proxy/stats/summary"))["node"]["nodeName"] == "m2"
    with subprocess.Popen([*kubectl.command, "port-forward", "far", "8000:8080"], stdout=subprocess.PIPE) as forward:
        try:
            forward.stdout.readline()
            with urllib.request.build_opener(urllib.request.ProxyHandler({})).open("http://127.0.0.1:8000") as reply:
                assert reply.read() == b"far\n"
        finally:
            forward.kill()

    api.create(obj("networking.k8s.io/v1", "NetworkPolicy", "closed", spec={"podSelector": {}}))
    wait_until(lambda: fetch(kubectl, "near", f"{far}:8080", patience=0.3) == {"silence"})
    assert server("shell", "--", "busybox", "wget", "-qO-", f"{far}:8080") == "far\n"
    assert [link["ifname"] for link in json.loads(run(*worker.namespace.enter, "ip", "-j", "link").stdout)] == [
        "lo",
        "eth0",
    ]


def test_a_worker_rides_out_the_loss_of_a_hosted_control_plane(lan, busybox_image):
    server, worker = lan.machine(), lan.machine()
    worker("image", "load", busybox_image)
    server.serve("--nodes", 0)
    worker.join(server)
    cluster = server.cluster()
    api, kubectl = cluster.api, cluster.kubectl
    api.create(obj("v1", "Secret", "word", stringData={"index.html": "one"}))
    mount = {"volumeMounts": [{"name": "word", "mountPath": "/word"}]}
    volumes = [{"name": "word", "secret": {"secretName": "word"}}]
    api.create(pod("web", "echo began; httpd -f -h /word -p 8080", container=mount, volumes=volumes))
    address = wait_until(lambda: api.get("pods/web")["status"]["podIP"])

    def served():
        return worker.run("shell", "--", "busybox", "wget", "-qO-", f"{address}:8080").stdout

    wait_until(lambda: served() == "one")
    server("down")
    assert served() == "one"
    server("up")
    api.patch("secrets/word", {"stringData": {"index.html": "two"}})
    wait_until(lambda: served() == "two")

    before = worker.identity()["certificate"]
    worker.kill_server()
    worker("up")
    assert worker.identity()["certificate"] != before
    assert wait_until(lambda: kubectl.run("logs", "web").stdout) == "began\n"
    assert api.get("pods/web")["status"]["containerStatuses"][0]["restartCount"] == 0


def test_only_a_good_token_for_this_cluster_admits_a_machine(lan):
    server, other, worker = lan.machine(), lan.machine(), lan.machine()
    server.serve("--nodes", 0)
    other.serve("--nodes", 0)
    token = server("token").strip()
    for args, text, complaint in [
        ([], other("token"), "not the cluster that made the token"),
        ([], token.replace(".node.", ".server."), "did not make that token"),
        ([], server("token", "--ttl", "1ms"), "expired"),
        ([], token[:-5], "not a whole token"),
        (["--server"], token, "only workers"),
        (["--server"], server("token", "--server"), "need etcd"),
        (["--name", "node-1"], token, "choose another --name"),
    ]:
        result = worker.try_join(server, *args, token=text)
        assert result.returncode and complaint in result.stderr, result.stderr
        assert worker.list() == []
    assert worker.try_join(server, token=f"\ufeff{token}\r\n\r\n").returncode == 0
    assert "already has a node" in other.try_join(server, "--cluster", "b", "--name", worker.name).stderr


def test_a_worker_is_confined_and_a_removed_one_is_cut_off(pair):
    server, worker = pair
    api, identity = server.cluster().api, worker.identity()
    node = api.with_certificate(identity["certificate"].encode(), identity["key"].encode())
    table = "/api/v1/namespaces/kube-system/configmaps/coracle-machines"
    assert [node.request(*call).status for call in [("GET", table), ("DELETE", table), ("GET", "secrets")]] == [
        200,
        403,
        403,
    ]

    def kubelet(*options):
        command = ["kubectl", "--server=https://10.240.1.254:10250", "get", "--raw=/pods", *options]
        return server.run("shell", "--", *command)

    assert "PodList" in kubelet().stdout
    nobody = server.folder / "nobody.kubeconfig"
    nobody.write_text("")
    unknown = [f"--kubeconfig={nobody}", "--insecure-skip-tls-verify"]
    assert "logged in" in kubelet(*unknown, "--token=wrong").stderr
    token = server.cluster().kubectl("create", "token", "default").strip()
    assert "Forbidden" in kubelet(*unknown, f"--token={token}").stderr

    server("node", "remove", worker.name)
    assert not api.exists("nodes/m2")
    assert node.request("GET", table).status == 401
    wait_until(lambda: server.run("shell", "--", "ip", "route", "show", "10.244.254.0/24").stdout == "")


def test_vxlan_is_accepted_only_from_the_addresses_of_joined_machines(pair):
    server, worker = pair
    [link] = json.loads(server("shell", "--", "ip", "-d", "-j", "link", "show", "machines"))

    def arrives(source_machine):
        """Sends, from an address that has not joined, an empty IPv4 packet as that machine would."""

        def received():
            counters = [line.split() for line in server("shell", "--", "cat", "/proc/net/snmp").splitlines()]
            return dict(zip(*[line for line in counters if line[0] == "Ip:"], strict=True))["InUnknownProtos"]

        header = bytes([0x45, 0, 0, 20, 0, 0, 0, 0, 64, 253, 0, 0, 10, 240, 2, 254, 10, 240, 2, 0])
        checksum = 0xFFFF - int.from_bytes(header, "big") % 0xFFFF
        packet = header[:10] + checksum.to_bytes(2, "big") + header[12:]
        frame = bytes([2, 0x63, 0, 0, 0, 0, 2, 0x63, 0, 0, 0, source_machine, 8, 0]) + packet
        vxlan = bytes([8, 0, 0, 0]) + (link["linkinfo"]["info_data"]["id"] << 8).to_bytes(4, "big")
        before = received()
        with socket.socket(type=socket.SOCK_DGRAM) as sender:
            sender.sendto(vxlan + frame, (server.address, 4789))
        return received() != before

    assert not arrives(254)
    assert not arrives(7)
    api, table = server.cluster().api, "/api/v1/namespaces/kube-system/configmaps/coracle-machines"
    api.patch(table, {"data": {"7": json.dumps({"number": 7, "address": "192.0.2.100"})}})
    wait_until(lambda: arrives(7))


def test_a_cluster_moves_to_etcd_and_gains_a_server(lan, tmp_path):
    first, second = lan.machine(), lan.machine()
    etcd = lan.etcd([first], Certificate(tmp_path, "IP:192.0.2.1"))
    first.serve("--nodes", 0)
    kept = first.cluster().api.create(obj("v1", "ConfigMap", "kept"))
    first("down")
    first.serve(*etcd)
    assert "holds another cluster" in second.run("up", "--nodes", 0, *etcd).stderr

    second.join(first, "--server")
    api = second.cluster().api
    assert api.get("configmaps/kept")["metadata"]["uid"] == kept["metadata"]["uid"]
    assert first.cluster().kubectl("get", "--raw", "/api/v1/nodes/m2/proxy/healthz") == "ok"
    first("down")
    api.create(obj("v1", "Namespace", "later"))
    wait_until(lambda: api.exists("/api/v1/namespaces/later/serviceaccounts/default"))
