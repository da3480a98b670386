"""Cluster DNS, asked with dig through `coracle shell`."""

import pytest

from harness import obj, wait_until
from harness.network import fetch, service, web_pods

pytestmark = pytest.mark.coracle_only


@pytest.fixture
def dig(cluster):
    def ask(*words):
        return sorted(cluster.coracle("shell", cluster.name, "--", "dig", "@10.96.0.10", "+short", *words).splitlines())

    return ask


def status(dig, *words):
    return (
        next(line for line in dig("+noshort", "+comments", *words) if "status:" in line)
        .split("status: ")[1]
        .split(",")[0]
    )


@pytest.mark.parametrize("transport", ["+notcp", "+tcp"])
def test_a_service_has_address_port_and_reverse_records(api, namespace, dig, transport):
    address = api.create(service("web", {"app": "web"}))["spec"]["clusterIP"]
    name = f"web.{namespace}.svc.cluster.local."
    assert dig(transport, name.upper()) == [address]
    assert dig(transport, f"_http._tcp.{name}", "SRV") == [f"0 100 80 {name}"]
    assert dig(transport, "-x", address) == [name]
    assert (status(dig, transport, name, "AAAA"), dig(transport, name, "AAAA")) == ("NOERROR", [])
    assert status(dig, transport, f"no-{name}") == "NXDOMAIN"


def test_a_headless_service_names_its_pods(api, kubectl, namespace, dig):
    [address] = web_pods(api, "a", labels={"app": "db"}, hostname="db-0", subdomain="db")
    api.create(service("db", {"app": "db"}, clusterIP="None"))
    name = f"db.{namespace}.svc.cluster.local."
    wait_until(lambda: dig(name) == [address])
    assert dig(f"_http._tcp.{name}", "SRV") == [f"0 100 8080 db-0.{name}"]
    assert dig("-x", address) == [f"db-0.{name}"]
    assert dig(f"{address.replace('.', '-')}.{namespace}.pod.cluster.local") == [address]
    wait_until(lambda: fetch(kubectl, "a", "db-0.db:8080") == {"db-0"})


def test_a_long_answer_is_cut_on_udp_and_whole_on_tcp(api, namespace, dig):
    api.create(obj("v1", "Service", "many", spec={"clusterIP": "None"}))
    endpoints = [{"addresses": [f"192.0.2.{i}"], "conditions": {"ready": i <= 100}} for i in range(1, 111)]
    labels = {"labels": {"kubernetes.io/service-name": "many"}}
    api.create(obj("discovery.k8s.io/v1", "EndpointSlice", "many", labels, addressType="IPv4", endpoints=endpoints))
    name = f"many.{namespace}.svc.cluster.local"
    assert 0 < len(dig("+noedns", "+ignore", name)) < 100
    assert len(dig("+noedns", name)) == 100


def test_an_external_name_is_an_alias(api, namespace, dig):
    for name, target in ("inner", "kubernetes.default.svc.cluster.local"), ("outer", "db.example"):
        api.create(obj("v1", "Service", name, spec={"type": "ExternalName", "externalName": target}))
    assert dig(f"inner.{namespace}.svc.cluster.local") == ["10.96.0.1", "kubernetes.default.svc.cluster.local."]
    assert dig(f"outer.{namespace}.svc.cluster.local") == ["db.example."]
    assert status(dig, "db.example") == "NXDOMAIN"  # the cluster is offline


def test_the_api_is_at_kubernetes_default(cluster):
    get = ["kubectl", "--server=https://kubernetes.default", "get", "--raw=/readyz"]
    assert cluster.coracle("shell", cluster.name, "--", *get) == "ok"
