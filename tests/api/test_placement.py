"""Scheduling, volume binding, endpoints and taints, on nodes that exist only in the API."""

import collections

import pytest

from harness import condition, obj, pod, unique, wait_until
from harness.workloads import add_node, event_messages, on_simulated_nodes, report, workload

HOST = "kubernetes.io/hostname"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


def place(api, name, cpu="0", container=None, **spec):
    container = {"resources": {"requests": {"cpu": cpu}}, **(container or {})}
    api.create(
        pod(
            name,
            metadata={"labels": {"app": name}},
            container=container,
            terminationGracePeriodSeconds=0,
            **on_simulated_nodes(api, **spec),
        )
    )


def node_of(api, name):
    return wait_until(lambda: api.get(f"pods/{name}")["spec"]["nodeName"])


def refusal(api, name):
    return wait_until(lambda: condition(api.get(f"pods/{name}"), "PodScheduled")["message"])


def near(app, kind="podAffinity"):
    return {kind: {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": HOST}]}}


def claim(name, size="1Mi", **spec):
    return obj(
        "v1",
        "PersistentVolumeClaim",
        name,
        spec={"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": size}}, **spec},
    )


def using(name):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": name}}]


def test_a_pod_waits_for_room_and_says_so(api):
    node = add_node(api)
    place(api, "first", "600m")
    assert node_of(api, "first") == node
    place(api, "second", "600m")
    message = refusal(api, "second")
    assert " nodes are available: 1 Insufficient cpu" in message
    assert ". no new claims to deallocate, preemption: 0/" in message
    assert "1 No preemption victims found for incoming pod" in message
    api.delete("pods/first")
    assert node_of(api, "second") == node


def test_host_ports_clash(api):
    add_node(api)
    ports = {"ports": [{"containerPort": 80, "hostPort": 80}]}
    place(api, "first", container=ports)
    node_of(api, "first")
    place(api, "second", container=ports)
    assert "1 node(s) didn't have free ports for the requested pod ports" in refusal(api, "second")


def test_affinity_waits_for_its_partner_and_anti_affinity_works_both_ways(api):
    add_node(api), add_node(api)
    place(api, "follower", affinity=near("leader"))
    assert "2 node(s) didn't match pod affinity rules" in refusal(api, "follower")
    place(api, "leader", affinity=near("rival", "podAntiAffinity"))
    assert node_of(api, "follower") == node_of(api, "leader")
    place(api, "rival")
    assert node_of(api, "rival") != node_of(api, "leader")


def test_pods_spread_over_zones(api):
    zones = {add_node(api, zone=zone): zone for zone in "aaab"}
    spread = {
        "maxSkew": 1,
        "topologyKey": "zone",
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": "web"}},
    }
    api.create(workload("ReplicaSet", "web", on_simulated_nodes(api, topologySpreadConstraints=[spread]), replicas=8))
    wait_until(lambda: collections.Counter(zones[p["spec"]["nodeName"]] for p in api.list("pods")) == {"a": 4, "b": 4})


def test_preemption_takes_no_more_than_it_needs(api):
    node, urgent = add_node(api), unique("urgent")
    api.create(obj("scheduling.k8s.io/v1", "PriorityClass", urgent, value=10))
    for name, cpu in ("small", "100m"), ("large", "800m"):
        place(api, name, cpu)
        node_of(api, name)
    place(api, "urgent", "500m", priorityClassName=urgent)
    assert node_of(api, "urgent") == node
    assert (api.exists("pods/small"), api.exists("pods/large")) == (True, False)
    wait_until(lambda: event_messages(api, "Preempted"))


def test_a_no_execute_taint_evicts(api):
    node = add_node(api)
    place(api, "tenant")
    node_of(api, "tenant")
    api.patch(f"nodes/{node}", {"spec": {"taints": [{"key": "closed", "effect": "NoExecute"}]}})
    wait_until(lambda: not api.exists("pods/tenant"))


def test_a_claim_takes_the_smallest_volume_and_is_protected_while_used(api):
    add_node(api)
    storage_class = unique("manual")
    for size in "1Mi", "2Mi", "3Mi":
        spec = {
            "capacity": {"storage": size},
            "accessModes": ["ReadWriteOnce"],
            "storageClassName": storage_class,
            "hostPath": {"path": "/data"},
        }
        volume = api.create(obj("v1", "PersistentVolume", f"{storage_class}-{size[0]}", spec=spec))
        wait_until(lambda volume=volume: api.get(volume)["status"]["phase"] == "Available")
    api.create(claim("data", "2Mi", storageClassName=storage_class))
    place(api, "user", volumes=using("data"))
    node_of(api, "user")
    assert api.get("persistentvolumeclaims/data")["spec"]["volumeName"] == f"{storage_class}-2"
    api.delete("persistentvolumeclaims/data")
    assert api.exists("persistentvolumeclaims/data")
    api.delete("pods/user")
    wait_until(lambda: api.get(f"persistentvolumes/{storage_class}-2")["status"]["phase"] == "Released")


@pytest.mark.coracle_only
def test_the_default_class_provisions_grows_and_reclaims(api):
    node = add_node(api)
    place(api, "user", volumes=[{"name": "data", "ephemeral": {"volumeClaimTemplate": {"spec": claim("")["spec"]}}}])
    assert node_of(api, "user") == node
    target = "persistentvolumeclaims/user-data"
    wait_until(lambda: api.get(target)["status"]["phase"] == "Bound")
    volume = api.patch(target, {"spec": {"resources": {"requests": {"storage": "2Mi"}}}})["spec"]["volumeName"]
    wait_until(lambda: api.get(target)["status"]["capacity"] == {"storage": "2Mi"})
    api.delete("pods/user")
    wait_until(lambda: not api.exists(f"persistentvolumes/{volume}"))


def test_endpoints_follow_readiness_and_named_ports(api):
    add_node(api)
    api.create(
        obj("v1", "Service", "web", spec={"selector": {"app": "web"}, "ports": [{"port": 80, "targetPort": "http"}]})
    )
    place(api, "web", container={"ports": [{"name": "http", "containerPort": 8080}]})
    node_of(api, "web")
    report(api, "web", ready=False, podIP="10.244.200.5", podIPs=[{"ip": "10.244.200.5"}])
    wait_until(lambda: api.get("endpoints/web")["subsets"][0]["notReadyAddresses"][0]["ip"] == "10.244.200.5")
    report(api, "web")

    def slices():
        return [(s["ports"][0]["port"], s["endpoints"][0]["conditions"]["ready"]) for s in api.list("endpointslices")]

    wait_until(lambda: slices() == [(8080, True)])
    api.delete("services/web")
    wait_until(lambda: not api.list("endpointslices") and not api.list("endpoints"))


def test_endpoints_without_a_selector_are_mirrored(api):
    api.create(obj("v1", "Endpoints", "db", subsets=[{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 5432}]}]))
    api.create(obj("v1", "Service", "db", spec={"ports": [{"port": 5432}]}))
    wait_until(lambda: api.list("endpointslices")[0]["endpoints"][0]["addresses"] == ["192.0.2.1"])
