"""Services and host ports, as pods meet them."""

import sys

import pytest

from harness import obj, wait_until
from harness.network import fetch, service, web_pods

WEB = {"app": "web"}


def test_a_service_spreads_over_its_endpoints_and_follows_them(api, kubectl):
    web_pods(api, "a", "b", labels=WEB)
    address = api.create(service("web", WEB))["spec"]["clusterIP"]
    wait_until(lambda: fetch(kubectl, "a", address, times=20) == {"a", "b"})  # so a pod also reaches itself
    kubectl("label", "pod/a", "app-")
    wait_until(lambda: fetch(kubectl, "a", "web", times=20) == {"b"})
    kubectl("label", "pod/b", "app-")
    wait_until(lambda: fetch(kubectl, "a", address) == {"refused"})


def test_session_affinity_holds_a_client_until_its_endpoint_goes(api, kubectl):
    web_pods(api, "a", "b", "c", labels=WEB)
    api.create(service("web", WEB))
    wait_until(lambda: fetch(kubectl, "a", "web", times=30) == {"a", "b", "c"})
    api.patch("services/web", {"spec": {"sessionAffinity": "ClientIP"}})
    wait_until(lambda: len(fetch(kubectl, "a", "web", times=20)) == 1)
    [first] = fetch(kubectl, "a", "web", times=20)
    kubectl("label", f"pod/{first}", "app-")
    wait_until(lambda: first not in fetch(kubectl, "a", "web"))
    assert len(fetch(kubectl, "a", "web", times=20)) == 1


@pytest.mark.coracle_only
def test_a_load_balancer_answers_at_each_of_its_addresses(api, kubectl):
    web_pods(api, "a", labels=WEB)
    made = api.create(service("web", WEB, type="LoadBalancer", externalIPs=["192.0.2.7"]))
    balancer = wait_until(lambda: api.get("services/web")["status"]["loadBalancer"]["ingress"][0]["ip"])
    node_port = f"{api.get('pods/a')['status']['hostIP']}:{made['spec']['ports'][0]['nodePort']}"
    for target in balancer, node_port, "192.0.2.7":
        wait_until(lambda target=target: fetch(kubectl, "a", target) == {"a"})


@pytest.mark.coracle_only
def test_an_external_address_passes_to_the_next_service_that_wants_it(api, kubectl):
    web_pods(api, "a", "b")
    api.create(service("a", {"name": "a"}, externalIPs=["192.0.2.8"]))
    wait_until(lambda: fetch(kubectl, "a", "192.0.2.8") == {"a"})
    api.create(service("b", {"name": "b"}, externalIPs=["192.0.2.8"]))
    wait_until(lambda: fetch(kubectl, "a", "b") == {"b"})
    assert fetch(kubectl, "a", "192.0.2.8") == {"a"}
    api.delete("services/a")
    wait_until(lambda: fetch(kubectl, "a", "192.0.2.8") == {"b"})


def test_a_host_port_is_open_on_the_node_and_its_loopback(api, kubectl):
    web_pods(api, "a", ports=[{"containerPort": 9090, "hostPort": 19090}])
    [node] = web_pods(api, "host", hostNetwork=True)
    for source, target in ("a", node), ("host", node), ("host", "127.0.0.1"):
        wait_until(lambda source=source, target=target: fetch(kubectl, source, f"{target}:19090") == {"a"})


UDP_FLOW = """
import select, socket, subprocess, sys, time
address, move = sys.argv[1], sys.argv[2:]
client, first, second = (socket.socket(type=socket.SOCK_DGRAM) for _ in range(3))
first.bind(("10.240.0.1", 7001))
second.bind(("10.240.0.1", 7002))
for backend in first, second:
    while not select.select([backend], [], [], 0.01)[0]:
        client.sendto(b"?", (address, 7000))
    backend.sendto(b"!", backend.recvfrom(1)[1])
    subprocess.run(move, check=True)
"""


@pytest.mark.coracle_only
def test_a_udp_flow_moves_when_its_backend_does(cluster, api, kubectl):
    made = api.create(obj("v1", "Service", "udp", spec={"ports": [{"port": 7000, "protocol": "UDP"}]}))
    labels = {"labels": {"kubernetes.io/service-name": "udp"}}
    endpoints = {"endpoints": [{"addresses": ["10.240.0.1"]}], "ports": [{"port": 7001, "protocol": "UDP"}]}
    api.create(obj("discovery.k8s.io/v1", "EndpointSlice", "udp", labels, addressType="IPv4", **endpoints))
    move = [*kubectl.command, "patch", "endpointslice/udp", "-p", '{"ports":[{"port":7002,"protocol":"UDP"}]}']
    script = [sys.executable, "-c", UDP_FLOW, made["spec"]["clusterIP"], *move]
    assert "patched" in cluster.coracle("shell", cluster.name, "--", *script, timeout=20)
