"""Addresses and node ports of Services."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import MERGE, obj, wait_until


def service(name, **spec):
    return obj("v1", "Service", name, spec={"ports": [{"name": "web", "port": 80}], "selector": {"a": "b"}} | spec)


def test_services_made_together_get_different_addresses_and_ports(api):
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda i: api.create(service(f"s{i}", type="NodePort"))["spec"], range(16)))
    assert len({spec["clusterIP"] for spec in made}) == len({spec["ports"][0]["nodePort"] for spec in made}) == 16
    assert (made[0]["ipFamilies"], made[0]["ipFamilyPolicy"]) == (["IPv4"], "SingleStack")
    assert api.get(f"ipaddresses/{made[0]['clusterIP']}")["spec"]["parentRef"]["name"] == "s0"


def test_what_one_service_holds_is_free_only_once_it_has_gone(api):
    spec = api.create(service("first", type="NodePort"))["spec"]
    same_address = service("second", clusterIP=spec["clusterIP"])
    same_port = service("third", type="NodePort", ports=spec["ports"])
    assert "provided IP is already allocated" in api.try_create(same_address).message
    assert "provided port is already allocated" in api.try_create(same_port).message
    api.delete("services/first")
    wait_until(lambda: api.try_create(same_address).status == 201)
    api.create(same_port)


def test_a_refused_service_holds_nothing(api):
    address = api.create(service("probe"))["spec"]["clusterIP"]
    api.delete("services/probe")
    assert api.try_create(service("bad", clusterIP=address, sessionAffinity="Sticky")).status == 422
    wait_until(lambda: api.try_create(service("good", clusterIP=address)).status == 201)


def test_an_update_that_leaves_allocations_out_keeps_them(api):
    before = api.create(service("s", type="LoadBalancer", externalTrafficPolicy="Local"))["spec"]
    assert before["healthCheckNodePort"] != before["ports"][0]["nodePort"]
    assert api.update(service("s", type="LoadBalancer", externalTrafficPolicy="Local"))["spec"] == before


def test_a_change_of_type_gives_back_and_takes_anew(api):
    before = api.create(service("s", type="NodePort"))["spec"]
    external = api.patch("services/s", {"spec": {"type": "ExternalName", "externalName": "example.com"}})["spec"]
    assert "clusterIP" not in external and "nodePort" not in external["ports"][0]
    wait_until(lambda: not api.exists(f"ipaddresses/{before['clusterIP']}"))
    assert api.patch("services/s", {"spec": {"type": "ClusterIP", "externalName": None}})["spec"]["clusterIP"]
    assert api.request("PATCH", "services/s", {"spec": {"clusterIP": "10.96.9.9"}}, MERGE).status == 422


@pytest.mark.parametrize(
    ("spec", "message"),
    [
        ({"clusterIP": "192.0.2.1"}, "failed to allocate IP 192.0.2.1: the provided network does not match"),
        ({"type": "NodePort", "ports": [{"port": 80, "nodePort": 80}]}, "The range of valid ports is 30000-32767"),
        ({"ipFamilies": ["IPv6"]}, 'spec.ipFamilies[0]: Invalid value: "IPv6": not configured on this cluster'),
        ({"ipFamilyPolicy": "RequireDualStack"}, "this cluster is not configured for dual-stack services"),
    ],
)
def test_what_cannot_be_allocated_is_refused(api, spec, message):
    assert message in api.try_create(service("s", **spec)).message


def test_only_the_protocols_of_one_port_share_a_node_port(api):
    tcp, udp, other = {"name": "a", "port": 53}, {"name": "b", "port": 53, "protocol": "UDP"}, {"name": "c", "port": 54}
    made = api.create(service("s", type="NodePort", ports=[tcp, udp, other]))
    first, second, third = (port["nodePort"] for port in made["spec"]["ports"])
    assert first == second != third
    clash = [port | {"nodePort": 30001} for port in (tcp, other)]
    assert "provided port is already allocated" in api.try_create(service("t", type="NodePort", ports=clash)).message
    assert api.request("PATCH", made, {"spec": {"ports": clash}}, MERGE).message == "duplicate nodePort: {TCP 30001}"


def test_a_dry_run_makes_up_node_ports_and_ignores_their_range(api):
    ports = [{"name": "a", "port": 1, "nodePort": 80}, {"name": "b", "port": 2}]
    made = api.create(service("s", type="NodePort", ports=ports), dryRun="All")
    assert [port["nodePort"] for port in made["spec"]["ports"]] == [80, 81]


def test_a_malformed_family_is_the_only_fault_reported(api):
    reply = api.request("PATCH", api.create(service("s")), {"spec": {"ipFamilies": ["IPv5"]}}, MERGE)
    assert [cause["reason"] for cause in reply.json["details"]["causes"]] == ["FieldValueNotSupported"]


def test_a_service_that_is_only_a_name_can_go_back_to_one_family(api):
    assert api.create(service("s", clusterIP="None", selector=None))["spec"]["ipFamilies"] == ["IPv4", "IPv6"]
    assert api.patch("services/s", {"spec": {"ipFamilyPolicy": "SingleStack"}})["spec"]["ipFamilies"] == ["IPv4"]
