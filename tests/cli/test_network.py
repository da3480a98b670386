"""The network across nodes and at the cluster's edge: policies, published ports and egress."""

import os
import socket
import sys
import urllib.request

import pytest

from harness import obj, wait_until
from harness.cluster import run
from harness.network import fetch, service, web_pods


def policy(name, **spec):
    return obj("networking.k8s.io/v1", "NetworkPolicy", "policy", spec={"podSelector": named(name), **spec})


def named(name):
    return {"matchLabels": {"name": name}}


def reaches(cluster, source, target):
    return fetch(cluster.kubectl, source, target, patience=0.3) != {"silence"}


@pytest.fixture
def two_nodes(new_cluster):
    """Pods a and b on one node, and c on another. `cluster.at` has their addresses."""
    cluster = new_cluster(nodes=2)
    addresses = web_pods(cluster.api, "a", "b", nodeName="node-1") + web_pods(cluster.api, "c", nodeName="node-2")
    cluster.at = dict(zip("abc", addresses, strict=True))
    return cluster


def test_traffic_policies_keep_to_a_node(two_nodes, coracle):
    api, kubectl = two_nodes.api, two_nodes.kubectl
    port = api.create(service("c", {"name": "c"}, type="NodePort"))["spec"]["ports"][0]["nodePort"]

    def from_outside(node):
        get = ["timeout", "0.3", "busybox", "wget", "-qO-", f"10.240.1.{node}:{port}"]
        return coracle.run("shell", two_nodes.name, "--", *get).stdout

    wait_until(lambda: fetch(kubectl, "a", "c") == fetch(kubectl, "c", f"10.240.1.1:{port}") == {"c"})
    wait_until(lambda: from_outside(1) == "c\n")
    api.patch("services/c", {"spec": {"externalTrafficPolicy": "Local", "internalTrafficPolicy": "Local"}})
    wait_until(lambda: not reaches(two_nodes, "a", "c"))
    wait_until(lambda: (from_outside(1), from_outside(2)) == ("", "c\n"))
    assert fetch(kubectl, "c", "c.default") == fetch(kubectl, "a", f"10.240.1.1:{port}") == {"c"}


def test_an_ingress_policy_holds_on_one_node_and_across_nodes(two_nodes):
    api, a = two_nodes.api, two_nodes.at["a"]
    api.create(policy("a", ingress=[{"from": [{"podSelector": named("c")}], "ports": [{"port": "web"}]}]))
    wait_until(lambda: not reaches(two_nodes, "b", f"{a}:8080"))
    wait_until(lambda: reaches(two_nodes, "c", f"{a}:8080"))
    assert not reaches(two_nodes, "c", f"{a}:9090")
    block = {"ipBlock": {"cidr": "10.244.0.0/16", "except": ["10.244.2.0/24"]}}
    api.patch("networkpolicies/policy", {"spec": {"ingress": [{"from": [block]}]}})
    wait_until(lambda: reaches(two_nodes, "b", f"{a}:9090"))
    assert not reaches(two_nodes, "c", f"{a}:8080")
    api.delete("networkpolicies/policy")
    wait_until(lambda: reaches(two_nodes, "c", f"{a}:8080"))


def test_an_egress_policy_sees_through_services_and_can_allow_dns(two_nodes):
    api = two_nodes.api
    api.create(service("c", {"name": "c"}))
    dns = {"namespaceSelector": {}, "podSelector": {"matchLabels": {"k8s-app": "kube-dns"}}}
    allowed = [{"to": [dns]}, {"to": [{"podSelector": named("c")}], "ports": [{"port": 8000, "endPort": 8100}]}]
    api.create(policy("a", policyTypes=["Egress"], egress=allowed))
    wait_until(lambda: not reaches(two_nodes, "a", f"{two_nodes.at['b']}:8080"))
    wait_until(lambda: fetch(two_nodes.kubectl, "a", "c") == {"c"})
    assert not reaches(two_nodes, "a", f"{two_nodes.at['c']}:9090")
    wait_until(lambda: reaches(two_nodes, "b", f"{two_nodes.at['a']}:8080"))


def test_published_ports_lead_to_a_node_port_and_a_host_port(new_cluster):
    with socket.create_server(("127.0.0.1", 0)) as one, socket.create_server(("127.0.0.1", 0)) as two:
        ports = one.getsockname()[1], two.getsockname()[1]
    cluster = new_cluster("--publish", f"{ports[0]}:30080", "--publish", f"127.0.0.1:{ports[1]}:81", nodes=2)
    web_pods(cluster.api, "a", ports=[{"containerPort": 9090, "hostPort": 81}], nodeName="node-2")
    cluster.api.create(service("a", {"name": "a"}, type="NodePort", ports=[{"port": 8080, "nodePort": 30080}]))

    def get(port):
        try:
            return urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://127.0.0.1:{port}").read()
        except OSError:
            return None

    wait_until(lambda: get(ports[0]) == get(ports[1]) == b"a\n")


# The "machine" is a network namespace with a web server at 192.0.2.1, another on its loopback only, and a
# resolver at 127.0.0.53 for which every name is 192.0.2.1.
MACHINE = """
import http.server, socket, subprocess, sys, threading
subprocess.run("ip link set lo up; ip address add 192.0.2.1/32 dev lo; echo nameserver 127.0.0.53 >resolv.conf;"
               "mount --bind resolv.conf /etc/resolv.conf; echo outside >index.html", shell=True, check=True)
def resolve(server):
    while True:
        query, client = server.recvfrom(512)
        question = query[12 : query.index(0, 12) + 5]
        record = bytes.fromhex("c00c 0001 0001 00000005 0004 c0000201") if question[-3] == 1 else b""
        header = query[:2] + bytes([0x81, 0x80, 0, 1, 0, bool(record), 0, 0, 0, 0])
        server.sendto(header + question + record, client)
resolver = socket.socket(type=socket.SOCK_DGRAM)
resolver.bind(("127.0.0.53", 53))
threading.Thread(target=resolve, args=[resolver], daemon=True).start()
for address in ("192.0.2.1", 80), ("127.0.0.1", 81):
    web = http.server.ThreadingHTTPServer(address, http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=web.serve_forever, daemon=True).start()
sys.exit(subprocess.run(sys.argv[1:]).returncode)
"""
VISITOR = (
    "for to in 192.0.2.1 site.example alias 10.240.0.2:81; do timeout 5 wget -qO- $to 2>/dev/null || echo no; done"
)
VISIT = f"""
set -e
kubectl create service externalname alias --external-name=site.example >&2
kubectl run visitor --image=busybox:local --restart=Never -- sh -c '{VISITOR}' >&2
kubectl wait pod/visitor --for=jsonpath={{.status.phase}}=Succeeded >&2
kubectl logs visitor
"""


@pytest.mark.skipif(os.geteuid() != 0, reason="needs a network namespace of its own")
@pytest.mark.parametrize(("offline", "expected"), [("false", "outside outside outside no"), ("true", "no no no no")])
def test_pods_reach_the_outside_unless_offline_and_never_the_loopback(coracle, busybox_image, offline, expected):
    machine = ["unshare", "--net", "--mount", sys.executable, "-c", MACHINE]
    command = [coracle.program, "run", f"--offline={offline}", "--image", busybox_image, "--", "sh", "-c", VISIT]
    result = run(*machine, *command, env=coracle.env | {"HOME": str(coracle.folder)}, cwd=coracle.folder)
    assert result.stdout.split() == expected.split()
