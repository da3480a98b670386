"""Deletion through owners and namespaces."""

from harness import condition, obj, unique, wait_until
from harness.workloads import pods_of, workload


def owned_by(*owners, **metadata):
    references = [
        {
            "apiVersion": o["apiVersion"],
            "kind": o["kind"],
            "name": o["metadata"]["name"],
            "uid": o["metadata"]["uid"],
            "blockOwnerDeletion": True,
        }
        for o in owners
    ]
    return {"ownerReferences": references, **metadata}


def config_map(api, name, *owners, **metadata):
    return api.create(obj("v1", "ConfigMap", name, owned_by(*owners, **metadata)))


def test_background_deletion_reaches_grandchildren(api):
    api.create(workload("Deployment", "web", replicas=3))
    pods_of(api, 3)
    api.delete("deployments/web")
    wait_until(lambda: not api.list("pods") and not api.list("replicasets"))


def test_orphans_lose_their_owner_and_stay(api):
    api.create(workload("ReplicaSet", "web", replicas=3))
    pods_of(api, 3)
    api.delete("replicasets/web", propagationPolicy="Orphan")
    wait_until(lambda: not api.exists("replicasets/web"))
    assert ["ownerReferences" in each["metadata"] for each in api.list("pods")] == [False] * 3


def test_foreground_deletion_waits_for_dependents_and_spares_shared_ones(api):
    owner, other = config_map(api, "owner"), config_map(api, "other")
    config_map(api, "held", owner, finalizers=["test/hold"])
    config_map(api, "shared", owner, other)
    api.delete(owner, propagationPolicy="Foreground")
    wait_until(lambda: api.get("configmaps/held")["metadata"]["deletionTimestamp"])
    assert api.exists(owner)
    api.patch("configmaps/held", {"metadata": {"finalizers": None}})
    wait_until(lambda: not api.exists(owner))
    assert api.get("configmaps/shared")["metadata"]["ownerReferences"] == owned_by(other)["ownerReferences"]


def test_a_circle_of_owners_is_deleted(api):
    first = config_map(api, "first")
    third = config_map(api, "third", config_map(api, "second", first))
    api.patch(first, {"metadata": owned_by(third)})
    api.delete(first, propagationPolicy="Foreground")
    wait_until(lambda: len(api.list("configmaps")) == 1)  # the CA's


def test_custom_resources_own_and_are_owned(api):
    group = unique("garbage") + ".example.com"
    version = {"name": "v1", "served": True, "storage": True, "schema": {"openAPIV3Schema": {"type": "object"}}}
    spec = {
        "group": group,
        "scope": "Namespaced",
        "names": {"plural": "things", "kind": "Thing"},
        "versions": [version],
    }
    api.create(obj("apiextensions.k8s.io/v1", "CustomResourceDefinition", f"things.{group}", spec=spec))
    owner = config_map(api, "owner")
    thing = wait_until(lambda: api.create(obj(f"{group}/v1", "Thing", "middle", owned_by(owner))))
    leaf = config_map(api, "leaf", thing)
    api.delete(owner)
    wait_until(lambda: not api.exists(thing) and not api.exists(leaf), timeout=90)


def test_a_namespace_says_what_holds_it_and_then_goes(api, namespace):
    config_map(api, "held", finalizers=["test/hold"])
    api.create(workload("Deployment", "web"))
    api.delete(f"namespaces/{namespace}")
    held = "Some content in the namespace has finalizers remaining: test/hold in 1 resource instances"
    wait_until(lambda: condition(api.get(f"namespaces/{namespace}"), "NamespaceFinalizersRemaining")["message"] == held)
    remaining = condition(api.get(f"namespaces/{namespace}"), "NamespaceContentRemaining")["message"]
    assert remaining == "Some resources are remaining: configmaps. has 1 resource instances"
    api.patch("configmaps/held", {"metadata": {"finalizers": None}})
    wait_until(lambda: not api.exists(f"namespaces/{namespace}"))


def test_what_a_namespace_needs_is_put_back(api):
    for target in "serviceaccounts/default", "configmaps/kube-root-ca.crt":
        uid = wait_until(lambda target=target: api.get(target))["metadata"]["uid"]
        api.delete(target)
        wait_until(lambda target=target, uid=uid: api.get(target)["metadata"]["uid"] != uid)
